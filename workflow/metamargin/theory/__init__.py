"""The paper's transfer bounds, held-out certificates, and computing their terms on a model.

Only `complexity`, `job`, `norms` and `reports.figures` import more than the standard library.
"""

from metamargin.theory.bounds import vc_bound

__all__ = ["vc_bound"]
