"""Having a card prove each fast choice before a run uses it.

`verdicts.py` asks once for each `Case`, and keeps the answer. `trials.py` gets that answer from a
separate process, which runs `comparison.py`.
"""
