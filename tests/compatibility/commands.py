"""The commands whose JSON is compared between versions, in the order in which they are run."""

VIEWS = (
    "traces", "attempts", "evaluations", "releases", "health", "apex_harness", "apex_principles",
    "failure_modes", "set_aside",
)  # fmt: skip
COMMANDS = (
    "status", "log", "log 1", "diff 0 2", "init", "doctor", "improve --ticks 1", "exam",
    "ingest more.jsonl --format jsonl --map outcome=stars", "cycle --method default", "approve", "rollback",
    "eval validation.jsonl --release 1", "export --release live", "report", "tasks --from-traces",
    "forget complaint-0",
)  # fmt: skip
