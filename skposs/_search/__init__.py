"""From rows to a fitted mixture: where EM starts, and which of its fits is kept."""
