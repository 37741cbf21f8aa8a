"""Hidden error: with the patch, the exception should no longer be raised, not merely be caught."""

from tracefix.gate import handlers, listed
from tracefix.gate.crash import Crash
from tracefix.gate.trial import Trial
from tracefix.intake.fingerprint import function_name
from tracefix.models.event import Cause
from tracefix.models.gate import Check, Level

NAME = "hidden error"


def check(trial: Trial) -> Check | None:
    crash = trial.crash
    if crash is None:
        return None
    added = handlers.added(trial.patch)
    silent = [handler for handler in added if handler.is_silent]
    watched = _watch(trial, crash)
    if watched is None:
        return _unwatched(trial, crash, added)
    if not any(_is_the_crash(trial, crash, raised) for raised in watched):
        return Check(name=NAME, detail=f"With the patch, {crash} is no longer raised at all.")
    still = f"With the patch, {crash} is still raised"
    if silent:
        where = listed(handler.function or handler.path for handler in silent)
        detail = f"{still}, and a new handler in {where} only passes, logs or gives a constant."
        return Check(name=NAME, detail=detail, allows=Level.REJECTED)
    detail = f"{still}, and then handled; check that handling it is the right fix."
    return Check(name=NAME, detail=detail, allows=Level.TESTED)


def _watch(trial: Trial, crash: Crash) -> list[Cause] | None:
    tests = list(trial.reproductions) or trial.new_tests
    site = crash.site(crash.error)
    files = {site.repo_path} if site and site.repo_path else set()
    files |= {path for path in trial.patch.source if trial.patch.changes[path]}
    if not (tests and files):
        return None
    return trial.suite.run(trial.patch.under_base_configuration, tests[:50], sorted(files)).watched


def _is_the_crash(trial: Trial, crash: Crash, raised: Cause) -> bool:
    """In the crashing function, or word for word in another, to which its code may have moved."""
    if not crash.has_type_of(raised):
        return False
    site, frame = crash.site(crash.error), raised.frames[-1]
    is_there = (
        site
        and frame.repo_path == site.repo_path
        and function_name(frame) in crash.functions(crash.error)
    )
    messages = {error.message for error in (crash.error, *trial.reproductions.values())}
    return bool(is_there) or raised.message in messages


def _unwatched(trial: Trial, crash: Crash, added: list[handlers.Handler]) -> Check | None:
    """With nothing seen at run time, a new handler gets no benefit of the doubt."""
    site = crash.site(crash.error)
    crashing = {(site.repo_path, name) for name in crash.functions(crash.error)} if site else set()
    has_no_test = not (trial.reproductions or trial.new_tests)
    if has_no_test and any(h.is_silent and (h.path, h.function) in crashing for h in added):
        detail = (
            f"The patch silences {crash} with a new handler, and no test shows that it is right."
        )
        return Check(name=NAME, detail=detail, allows=Level.REJECTED)
    if added:
        where = listed(handler.function or handler.path for handler in added)
        detail = f"The patch catches errors in {where}, so {crash} may only be hidden."
        return Check(name=NAME, detail=detail, allows=Level.TESTED)
    if not has_no_test:
        trial.warnings.append(
            "The hidden-error check only read the diff, since this runner cannot be watched."
        )
    return None
