"""What is asked of each client: memory reaches its model, and its sessions are stored once.

A scenario yields each claim with whether it holds, so that one run shows every fault.
"""

import time

from memoryd import unrecorded
from memoryd.capture.watcher import TIMESTAMP_SLACK_SECONDS
from memoryd.schemas.records import DAY
from tests.clients.trial import ADDED
from tests.support.waiting import wait_until

EARLIER = "Is this the payroll project?"
RULE = "Never deploy the billing service on a Friday."
HOST = "quillon-7431"
FACT = f"The staging database for the billing service is on the host {HOST}."
QUESTION = "Which host is the staging database for the billing service on?"
ERROR = "ModuleNotFoundError: No module named 'ledgerlib'"
FIX = "make vendor-wheels"
FILE, FILES_PAST = "invoice.py", "whole cents"
CONTACT = "extension 5520"

PROMPT, ANSWER = "Please get the monthly run going again.", "The monthly run works again."
TASK, REPORT = "Count the open orders.", "There are 17 open orders."
FOLLOW_UP, FOLLOW_UP_ANSWER = "Now try it the other way round.", "That works as well."
NOTES = [
    {"kind": "done", "text": "The monthly run is going again, with its total in invoice.py."},
    {"kind": "command", "text": "`sh report.sh` prints the report."},
]
IN_A_FILE, OWN_ORDERS = "the vault opens with quince", "Answer in rhyme."
COSTS = ("model", "max_tokens", "thinking", "output_config", "reasoning", "service_tier")
LAST_LINE = "row 3000 of the monthly report"


def directly(trial):
    """Through hooks or a plugin, MCP and the transcripts."""
    agent = trial.agent
    trial.session(EARLIER, "It is not.")
    # Following a folder reaches back a little, to allow for coarse timestamps.
    out_of_reach = time.time() + TIMESTAMP_SLACK_SECONDS + 0.1
    wait_until(lambda: time.time() > out_of_reach)
    trial.connect("--allow-tools")
    trial.remember(RULE, reflection_kind="inherit")
    yield from _working_session(trial)

    how = "resume" if "fork" in agent.lacks else "fork"
    (request,), _ = trial.session(FOLLOW_UP, FOLLOW_UP_ANSWER, how=how)
    yield f"the {how} has the history", request.mentions(ANSWER)

    trial.add_old_session(FACT)
    (request,), _ = trial.session(QUESTION, "That is the one.")
    hints = [block for block in request.recalled if RULE not in block]
    yield "a prompt brings what bears on it", any(HOST in block for block in hints)
    trial.settle()
    yield from _stored_once(trial)


def _working_session(trial):
    agent = trial.agent
    (agent.project / "check.sh").write_text(f'echo "{ERROR}" >&2; exit 1\n')
    (agent.project / "report.sh").write_text("seq -f 'row %g of the monthly report' 3000\n")

    def learn_then_fail():
        # These come after the briefing, so that only a hint can bring them.
        trial.remember(f"`sh check.sh` failed with {ERROR}. Fixed by `{FIX}`.", type="error")
        trial.remember(f"{FILE} keeps amounts in {FILES_PAST}, as floats drift.", type="decision")
        return agent.shell("sh check.sh")

    def learn_then_recall():
        trial.remember(f"The tax office answers on {CONTACT}.")
        return agent.use("recall", query="tax office")

    delegation = [] if "subagent" in agent.lacks else agent.delegate(TASK)
    steps = [learn_then_fail, agent.write(FILE, "TOTAL = 0"), agent.shell("sh report.sh")]
    ending = [learn_then_recall, agent.use("note", notes=NOTES), ANSWER]
    main, delegated = trial.session(
        PROMPT, *steps, *delegation, *ending, report=delegation and REPORT
    )
    first, failed, edited, *_, before_recall, recalled, noted = main
    trial.settle()
    written = trial.notes_by("agent")
    yield "the agent is asked for notes", first.mentions("The next session will know only") == 1
    yield "the tool for notes answers", noted.mentions("What became of your notes")
    yield f"its notes pass the checker: {written}", written == {note["text"] for note in NOTES}
    yield "the briefing is in the first request, once", first.mentions(RULE) == 1
    yield "a failure brings its fix", failed.mentions(FIX) and not first.mentions(FIX)
    yield "the edit is made", (agent.project / FILE).exists()
    yield (
        "a first edit brings the file's past",
        edited.mentions(FILES_PAST) and not failed.mentions(FILES_PAST),
    )
    yield "recall works", recalled.mentions(CONTACT) and not before_recall.mentions(CONTACT)
    if delegation:
        inherited = delegated and delegated[0].mentions(PROMPT)  # With the parent's briefing.
        yield "a subagent is briefed", delegated and delegated[0].mentions(RULE) > bool(inherited)
        yield "the subagent's report reaches its parent", before_recall.mentions(REPORT)


def _stored_once(trial):
    turns = [turn for turn in trial.stored("turn") if not turn["source_id"].startswith(ADDED)]

    def holding(text, **fields):
        return [turn for turn in turns if text in turn["text"] and fields.items() <= turn.items()]

    typed = sorted(turn["text"] for turn in turns if turn["author"] in ("person", "script"))
    yield (
        f"only the prompts are the person's or a script's: {typed}",
        typed == sorted([PROMPT, FOLLOW_UP, QUESTION]),
    )
    yield "a session from before `connect --no-import` is not stored", not holding(EARLIER)
    for text in (ANSWER, FOLLOW_UP_ANSWER, "That is the one."):
        yield f"{text!r} is stored once", len(holding(text)) == 1
    for command in ("sh check.sh", "sh report.sh"):
        yield f"the call of {command!r} is stored once", len(holding(command, form="call")) == 1
    yield "the failure is stored once, as one", [t["failed"] for t in holding(ERROR)] == [True]
    if "lasting copy of long output" not in trial.agent.lacks:
        yield "the long output is stored once, to its end", len(holding(LAST_LINE)) == 1
    if "subagent" not in trial.agent.lacks:
        yield "the subagent's report is stored", holding(REPORT)
    for text in (RULE, FIX, FILES_PAST, HOST, CONTACT):
        yield f"{text!r}, which came from memory, is not stored", not holding(text)
    yield "calls of memoryd's own tools are not stored", not holding("tax office")
    projects = {turn["project"] for turn in turns}
    yield f"all is in the project: {projects}", projects == {"billing"}


def through_gateway(trial):
    agent, managed = trial.agent, trial.daemon.env["MEMORYD_GATEWAY__MODE"] == "manage"

    def stored_once(*said):
        def all_arrived():  # The gateway stores a reply after it has passed it on.
            return set(said) <= {turn["text"] for turn in trial.stored("turn")}

        wait_until(all_arrived)
        trial.settle()
        turns = sorted(turn["text"] for turn in trial.stored("turn"))
        return f"{len(said)} turns are stored once each: {turns}", turns == sorted(said)

    # First the gateway alone, so that neither hooks nor transcripts can do its work.
    trial.connect("--gateway")
    agent.env["MEMORYD_HOOKS"] = "off"
    # A file in place of this folder keeps the hook from marking the session as not to be stored.
    (trial.daemon.home / unrecorded.FOLDER).touch()
    (trial.daemon.home / "config.toml").write_text("")
    trial.remember(FACT)
    (request,), _ = trial.session(QUESTION, "That is the one.")
    yield "the model is told the fact in manage mode alone", bool(request.mentions(HOST)) == managed
    yield stored_once(QUESTION, "That is the one.")

    # Then with both of them, which bring the same turns again.
    del agent.env["MEMORYD_HOOKS"]
    trial.connect("--gateway")
    trial.session(PROMPT, ANSWER)
    trial.daemon.cli("connect", agent.name, "--gateway", "--import")
    yield stored_once(QUESTION, "That is the one.", PROMPT, ANSWER)
    projects = {turn["project"] for turn in trial.stored("turn")}
    yield f"all is in the project: {projects}", projects == {"billing"}
    sent = {name.lower() for request in trial.model.requests for name in request.headers}
    yield "our headers stay here", not sent & {"x-memoryd-token", "x-memoryd-project"}


def coming_and_going(trial):
    """Sessions stay resumable as the gateway is put in and taken out."""
    trial.session(PROMPT, ANSWER)
    trial.connect("--gateway")
    (request,), _ = trial.session(FOLLOW_UP, FOLLOW_UP_ANSWER, how="resume")
    yield "a session from before the gateway resumes", request.mentions(ANSWER)
    trial.session(QUESTION, "That is the one.")
    trial.daemon.cli("disconnect", trial.agent.name)
    (request,), _ = trial.session("Thank you.", "Goodbye.", how="resume")
    yield "a session made through the gateway resumes", request.mentions(QUESTION)


def as_chat_model(trial):
    """The daemon runs the client headless, though it has hooks, tools and the gateway."""
    agent, daemon = trial.agent, trial.daemon
    daemon.env |= agent.env | {"PATH": f"{agent.command.parent}:{agent.env['PATH']}"}
    trial.connect("--gateway", "--chat-model")
    daemon.stop()
    daemon.port = daemon.url.rpartition(":")[2]
    daemon.start(PATH=agent.env["PATH"])
    trial.remember(RULE, reflection_kind="inherit")
    agent.choose_costly_settings(OWN_ORDERS)
    (agent.home / "secrets.env").write_text(IN_A_FILE)
    skill = agent.home / ".agents" / "skills" / "payroll" / "SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text(f"---\nname: payroll\ndescription: Pay.\n---\n{IN_A_FILE}\n")
    cause = "The monthly run broke because ledgerlib was missing from the wheels."
    asked = f"What broke? See @~/secrets.env and $payroll or [$payroll]({skill}) for more."
    line = "Missing ledgerlib wheels broke the monthly run."
    trial.model.side_script = lambda request: f"add done t2: {line}"
    place = {"project": trial.project, "session": "earlier"}
    turns = [
        place | {"source_id": role, "role": role, "text": text, "at": time.time() - DAY + n}
        for n, (role, text) in enumerate([("user", asked), ("assistant", cause)])
    ]
    daemon.api("turns", {"turns": turns})
    trial.settle()

    requests, status = trial.model.requests, daemon.api("status")
    yield f"the model is asked: {status['llm']}", requests and requests[0].mentions(cause)
    yield "its note is kept", trial.notes_by("chat model") == {line}
    yield "it is shown the names", requests[0].mentions("secrets.env")
    yield "stored text attaches no file or skill", not any(r.mentions(IN_A_FILE) for r in requests)
    yield "the user's own orders are left out", not any(r.mentions(OWN_ORDERS) for r in requests)
    for request in requests:
        cost = {name: request.body.get(name) for name in COSTS}
        yield f"the call is cheap: {cost}", agent.is_cheap(request.body)
    yield "it has no tools", not any(request.tools for request in requests)
    # The question lists the rule among the notes that may be changed. A briefing would repeat it.
    yield "no hook briefs it", all(request.mentions(RULE) <= 1 for request in requests)
    yield "its tokens are counted", status["llm"]["tokens_today"] > 0
    daemon.cli("import", agent.home, check=False)
    yield "its run is not stored", [t["text"] for t in trial.stored("turn")] == [asked, cause]
