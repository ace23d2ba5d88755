#!/bin/sh
# The worker for both SDKs' tests. The item's words choose what it does.
input=$(cat)
case $input in
*Holds*) while [ ! -e go ] && [ -e fbatch.toml ]; do sleep 0.02; done ;;
*Brittle*) [ "$FBATCH_ITERATION" != 2 ] || { echo 'the kiln is cold' >&2; exit 4; } ;;
*Echo*) printf '%s\n' "$input"; exit ;;
*scale*) echo 1:100 >scale.txt; exit ;;
*Draws*) echo Brest >map.txt; exit ;;
*metric*) ;;
*Asks*) echo '{"questions": [{"question": "Which units?", "options": ["metric"]}]}' >"$FBATCH_RESULT"; exit ;;
esac
echo "The moon pulls the sea, says iteration $FBATCH_ITERATION." | tee "$FBATCH_OUT/notes.md"
mkdir -p "$FBATCH_OUT/skill" && echo '# Tides' >"$FBATCH_OUT/skill/SKILL.md"
echo '{"cells": []}' >"$FBATCH_OUT/notebook.ipynb"
echo '{"cost_usd": 0.25}' >"$FBATCH_RESULT"
