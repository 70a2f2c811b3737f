#!/bin/sh
[ -z "$ODA_SANDBOX" ] || exit 0
echo "Oda has put this repository's hooks on hold, because a command changed their files." >&2
echo "Review that change, then run: git config --unset core.hooksPath held-hooks" >&2
exit 1
