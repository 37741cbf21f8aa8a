"""Takes out of a message what changes from one occurrence of a bug to the next."""

import re
import unicodedata

_MAX_LENGTH = 300
# What a runtime adds when it prints an exception, and SDKs do not.
_HINT = re.compile(r"\.? (?:Did you mean|Did you forget to import)\b.*| \(\d+ sub-exceptions?\)$")
# Runtimes' messages that quote the offending input. Other quotes stay: they name keys and fields.
_QUOTED_INPUT = re.compile(
    r"""(?<=with\ base\ \d\d:\ ).* | (?<=convert\ string\ to\ float:\ ).*
      | (?<=isoformat\ string:\ ).* | (?<=^time\ data\ ).*(?=\ does\ not\ match)
      | (?<=^Unexpected\ token\ ).*JSON.* | ^.*(?=\ is\ not\ a\ valid\ \w+$)""",
    re.VERBOSE,
)
_VOLATILE = re.compile(
    r"""(?P<key>['"][a-z_]{2,}[a-z]\d['"])                   # 'address2' is a name, not a number
      | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b
      | [\w.+-]+@[\w-]+(?:\.[\w-]+)+
      | (?<!\w)(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}(?!\w)    # IPv6
      | \b(?:request|req|trace|span|correlation|session|job)[ _-]?id(?:=|:\ ?)['"]?[\w-]+
      | \breq[_-][a-z0-9]{8,}
      | (?<=/tmp)\w{6,}
      | (?<=\w)\?\w+=\S*                                     # a URL's query
      | (?<![a-z0-9])(?:[a-z]*+\d[a-z0-9]*+|[a-f]{7,}+(?![a-z0-9]))""",
    re.IGNORECASE | re.VERBOSE,
)
_DATE_WORD = (
    r"(?:(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?"
    r"|Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?|[AP]M|UTC|GMT)\b"
)
_RUN = re.compile(rf"(?:\b{_DATE_WORD}[, ]+){{0,2}}[-+]?#(?:[-+:.,/_ ]*(?:#|{_DATE_WORD}))*")


def stable_message(message: str, exception_type: str) -> str:
    """The first line only, since a printed trace does not say where its message ends."""
    line = message.strip().partition("\n")[0].strip().removesuffix(f" ({exception_type})")
    line = unicodedata.normalize("NFKC", line)[: 3 * _MAX_LENGTH]
    line = _HINT.sub("", line).rstrip(".")
    line = _QUOTED_INPUT.sub("#", line)
    line = _VOLATILE.sub(lambda found: found["key"] or "#", line)
    return " ".join(_RUN.sub("#", line).split())[:_MAX_LENGTH]
