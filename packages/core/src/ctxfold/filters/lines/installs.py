"""Installs, downloads and builds: the steps that went well go, the result and every complaint stay."""

import re

from ctxfold.filters.output import Line, Output, cut
from ctxfold.text.signs import TROUBLE_STEMS

_STEP = re.compile(
    r"""\ *+(?:Using\ cached|Requirement\ already\ satisfied:|Attempting\ uninstall:|Found\ existing\ installation:
          |Stored\ in\ directory:|Created\ wheel\ for|Installing\ collected\ packages:)\ \S
      | \ *+(?:Collecting|Downloading|Downloaded|Obtaining|Uninstalling|Fetching)\ \S++    # pip, cargo, bundler
          (?:\ v?\d++\.\d\S*+)?(?:\ \((?:from\ |was\ |registry\ |[\d.]++\ ?(?:[kMG]i?B|bytes)).*\)|\ \.\.\.)?$
      | \ ++(?:Preparing\ (?:editable\ )?metadata|Installing\ (?:build|backend)\ dependencies
          |Building\ (?:wheel|editable)|Getting\ requirements\ to\ build|Checking\ if\ build\ backend)
          .*(?:done'?|started)$
      | Processing\ \S+\.(?:whl|tar\.gz)\b
      | \ *+[━╸╺█]{5}.*\d
      | npm\ (?:http\ (?:fetch\ \w+\ [23]\d\d|cache)|timing|sill|verb(?:ose)?\ (?!stack))
      | (?:Get|Hit):\d+\  | \(Reading\ database | Selecting\ previously\ unselected | Preparing\ to\ unpack
      | (?:Unpacking|Setting\ up|Processing\ triggers\ for)\ \S+\ \( | update-alternatives:\ using\     # apt
      | \ ++(?:Compiling|Checking|Fresh|Adding)\ \S+\ v\d | go:\ (?:downloading|finding|extracting)[ ]
      | (?:\[INFO\]\ )?Download(?:ing|ed)\ from\ \S+:\  | Progress\ \(\d+\):\  | Progress:\ resolved\ \d
      | >\ Task\ :\S+(?:\ (?:UP-TO-DATE|NO-SOURCE|FROM-CACHE|SKIPPED))$                   # gradle
      | \[\ *\d+(?:%|/\d+)\]\ (?:Building|Compiling|Generating|Built\ target)\           # cmake, ninja
      | --\ (?:Detecting|Check\ for\ working|Looking\ for|Performing\ Test|Installing:|Up-to-date:)[ ]
      | make\[\d+\]:\ Nothing\ to\ be\ done
      | \ ++(?:CC|CXX|AR)\ +\S+$
      | [0-9a-f]{12}:\ (?:Pulling\ fs|Waiting|Downloading|Verifying|Download\ complete|Extracting|Pull\ complete
          |Already\ exists|Preparing|Pushed|Layer\ already)                               # docker
      | \#\d+\ (?:sha256:|extracting\ |transferring\ |resolve\ |DONE\ |CACHED$)
      | (?:remote:\ )?(?:Enumerating|Counting|Compressing|Writing|Receiving|Resolving|Unpacking)\ (?:objects|deltas):
      | Delta\ compression\ using | (?:remote:\ )?Total\ \d+\ \(delta                     # git
      | \ *+\d+K(?:\ \.{10}){5}                                                           # wget
    """,
    re.X,
)
_CHECK = re.compile(r"checking .*\.\.\. (?!no\b|missing)")
_CONFIGURE = re.compile(r"^(?:checking for gcc\.\.\. |configure: |config\.status: )", re.M)
_LOGGER_PREFIX = re.compile(r"#\d+ \d+\.\d+ ")  # BuildKit
_COMPILE = re.compile(r"(?:\S*[/-])?(?:cc|gcc|g\+\+|c\+\+|clang(?:\+\+)?)(?:-\d+)? (?:.* )?-c ")
_COMPLAINT = re.compile(  # whole words only: packages have names like thiserror and http-errors
    rf"(?<![\w./=-])(?:{'|'.join(TROUBLE_STEMS)})(?:or|ed|ure|ing)?(?![\w/-]|\.\w|[<>=!~]=| v\d)"
    r"|: [45]\d\d\b(?! ?[kM]?B)",
    re.I,
)
_FAILURE = re.compile(r"\s*(?:error|ERROR|fatal|E:|dpkg:|×|Killed|Traceback)|[\w+-]++: (?:fatal )?error")
_NOTICE = re.compile(r"(?:WARNING:|npm (?:warn|WARN)|W:) ")
_QUOTED_NAME = re.compile(r"(?<=['/])[\w.-]++(?=/?')")
_OUTCOME = re.compile(r"^(?:Successfully installed|Bundle complete)", re.M)
_SIGNATURE = re.compile(  # lines that only an installer or a build tool writes, for when a script runs one
    r"^(?:Successfully installed \S+-\d|Bundle complete|Installing collected packages: |Requirement already satisfied: "
    r"|\(Reading database |Reading package lists\.\.\.|npm (?:http|timing) |go: downloading | +Compiling \S+ v\d+\.\d"
    r"|\[ *\d+(?:%|/\d+)\] Building C|[0-9a-f]{12}: Pull|#\d+ \[internal\] |> Task :|\[INFO\] Scanning for projects"
    r"|(?:remote: )?Enumerating objects: |make\[\d+\]: |checking for gcc\.\.\. )",
    re.M,
)
_INSTALLERS = re.compile(
    r"pip[\d.x]*|uv|poetry|conda|p?npm|yarn|bun|apt(?:-get)?|dpkg|cargo|go|mvnw?|gradlew?|[cg]?make|ninja|configure"
    r"|docker|podman|git|wget|bundle|gem"
)
_MIN_STEPS = 5
_STEPS = "routine steps"


def drop_chatter(output: Output) -> bool:
    if not (any(map(_INSTALLERS.fullmatch, output.intent.programs)) or _SIGNATURE.search(output.text)):
        return False  # "Fetching …" may be all that some other program has to say
    lines = [line for line in output.unclaimed() if not line.quoted]
    configures = output.intent.runs("configure") or _CONFIGURE.search(output.text) is not None
    steps = [line for line in lines if _is_step(line.text, configures=configures)]
    dry_run = output.intent.names("-n") or output.intent.names("--dry-run")  # the commands are then the answer
    compiles = [] if dry_run else [line for line in lines if _COMPILE.match(line.text)]
    if len(steps) + len(compiles) < _MIN_STEPS:
        return False
    cut(steps, _STEPS)
    cut(compiles[1:], _STEPS)  # the first shows the flags
    if not _OUTCOME.search(output.text):
        _keep_answers(output, steps)
    _keep_last_step_before_failure(lines)
    _gather_notices(lines)
    return True


def _is_step(text: str, *, configures: bool) -> bool:
    start = prefix.end() if (prefix := _LOGGER_PREFIX.match(text)) else 0
    return bool(_STEP.match(text, start) or (configures and _CHECK.match(text, start))) and not _COMPLAINT.search(text)


def _keep_answers(output: Output, steps: list[Line]) -> None:
    """Keep the lines on the packages that were asked for. Where nothing was installed, they are the result."""
    for line in steps:
        if line.text.startswith("Requirement already") and " (from " not in line.text.replace(" (from -r", ""):
            line.cut = None
        if line.text.startswith("Setting up ") and output.intent.names(line.text.split()[2].partition(":")[0]):
            line.cut = None


def _keep_last_step_before_failure(lines: list[Line]) -> None:
    """Keep the steps just before an error or the end, since they name the package concerned."""
    for at, line in enumerate(lines):
        if at and not line.cut and _FAILURE.match(line.text):
            for earlier in lines[max(at - 3, 0) : at]:
                earlier.cut = None if earlier.cut == _STEPS else earlier.cut
    if lines[-1].cut == _STEPS:
        lines[-1].cut = None


def _gather_notices(lines: list[Line]) -> None:
    """Show warnings that differ in one quoted word once, with all the words."""
    alike: dict[tuple[str, str], list[tuple[Line, str]]] = {}
    for line in lines:
        if not line.cut and _NOTICE.match(line.text) and (name := _QUOTED_NAME.search(line.text)):
            alike.setdefault((line.text[: name.start()], line.text[name.end() :]), []).append((line, name[0]))
    for (first, word), *others in alike.values():
        if len(others) >= _MIN_STEPS:
            first.text += f" [{len(others)} more, in which {word} is: {' '.join(name for _, name in others)}]"
            cut((line for line, _ in others), "those warnings")
