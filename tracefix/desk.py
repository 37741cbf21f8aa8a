"""Takes people's orders, from the command line, the API and chat alike.

It needs only the ledger, so an order is taken at once even while Temporal is down.
"""

import re
import uuid
from dataclasses import dataclass

from tracefix.errors import InputError
from tracefix.ledger import Ledger
from tracefix.models.dispatch import Dispatch
from tracefix.models.error import ErrorKey
from tracefix.models.order import Command, Order, Via
from tracefix.models.pull import PullState
from tracefix.redact import Redactor

NAME_CHARACTERS, REASON_CHARACTERS, HINT_CHARACTERS = 200, 2000, 8000


class OutOfTurn(InputError):
    """The attempt is not at a point where the order makes sense."""


def check_dispatch(who: str, hint: str, action: str | None) -> None:
    if not who.strip():
        raise InputError("A dispatch needs the name of who gives it.")
    if len(hint) > HINT_CHARACTERS:
        raise InputError(f"The hint is over {HINT_CHARACTERS:,} characters; shorten it.")
    if action and not re.fullmatch(r"[\w.:/-]{0,201}", action.strip()):
        raise InputError("That is not an Action's id; `tracefix actions` lists them.")


@dataclass(frozen=True)
class Desk:
    ledger: Ledger
    redactor: Redactor

    def take(self, order: Order) -> Order:
        """An approval that names no diff is tied to the one that waits now."""
        if not order.who.strip():
            raise InputError("An order needs the name of who gives it.")
        order = self.tidied(order)
        if order.attempt is not None:
            order = self._checked(order, order.attempt)
        self.ledger.orders.add(uuid.uuid4().hex, order)
        return order

    def dispatch(
        self, error: ErrorKey, who: str, via: Via, hint: str = "", action: str | None = None
    ) -> Dispatch:
        """Whether there is such an Action is for the worker to say, which reads the base branch."""
        check_dispatch(who, hint, action)
        for record in self.ledger.pulls.of(error):
            if record.state is PullState.OPEN:
                where = record.pull.url or record.pull.branch
                raise OutOfTurn(f"A fix is open already, at {where}; close it first.")
        who, hint = (
            self._storable(" ".join(who.split()), NAME_CHARACTERS),
            self._storable(hint, HINT_CHARACTERS),
        )
        dispatch = Dispatch(
            id=uuid.uuid4().hex,
            error=error,
            who=who,
            via=via,
            hint=hint,
            action=(action or "").strip() or None,
        )
        self.ledger.dispatches.add(dispatch)
        return dispatch

    def tidied(self, order: Order) -> Order:
        def storable(text: str, length: int) -> str:
            return self._storable(" ".join(text.split()), length)

        who, why = storable(order.who, NAME_CHARACTERS), storable(order.why, REASON_CHARACTERS)
        diff = storable(order.diff or "", NAME_CHARACTERS).lower() or None
        return order.model_copy(update={"who": who, "why": why, "diff": diff})

    def _storable(self, text: str, length: int) -> str:
        text = text[: length * 10].replace("\0", "").encode(errors="replace").decode()
        return self.redactor.text(text)[:length]

    def _checked(self, order: Order, attempt_id: str) -> Order:
        record = self.ledger.attempts.get(attempt_id)
        if record is None:
            raise InputError(f"There is no attempt {attempt_id}; `tracefix attempts` lists them.")
        if record.ending:
            raise OutOfTurn(f"{attempt_id} has already ended as {record.ending.outcome}.")
        if order.command is Command.CANCEL:
            return order
        if record.question is None:
            raise OutOfTurn(f"{attempt_id} is not waiting for approval; it is {record.stage}.")
        if order.diff not in (None, record.question.diff):
            raise OutOfTurn(
                f"{attempt_id} now proposes the diff {record.question.diff}, not {order.diff}; "
                "read that one, and decide again."
            )
        for earlier in self.ledger.orders.about(attempt_id):
            is_about_this = earlier.diff == record.question.diff or earlier.diff is None
            if is_about_this and not earlier.refusal:
                raise OutOfTurn(
                    f"{earlier.who} has already said {earlier.command} to {attempt_id}."
                )
        return order.model_copy(update={"diff": record.question.diff})
