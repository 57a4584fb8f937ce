"""What people type for a missing value, for nobody, and for cases and controls, in lower case."""

BLANK = frozenset({"", "na", "n/a", "#n/a", "nan", "null", ".", "-", "---"})
UNKNOWN = BLANK | {"unknown", "missing", "?"}
# Where a number, a status or a name is due. Among categories, as of a treatment, "none" is one.
NO_VALUE = UNKNOWN | {"none"}
NO_STATUS = NO_VALUE | {"-9"}
NOBODY = NO_STATUS | {"0"}

CASE = frozenset({"case", "cases", "affected", "patient", "disease", "diseased"})
CASE |= {"yes", "y", "true", "t"}
CONTROL = frozenset({"control", "controls", "ctrl", "unaffected", "healthy", "normal"})
CONTROL |= {"no", "n", "false", "f"}
