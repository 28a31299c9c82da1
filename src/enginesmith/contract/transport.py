"""How the target worker travels, and how it is spoken to."""

PACKAGE = "enginesmith_target"  # the name that it is imported under, wherever it runs
GREETING = "enginesmith is listening"
BUNDLE_FORMAT = 1
BUNDLE_CONTENTS = "bundle.json"
