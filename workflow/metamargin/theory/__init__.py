"""The paper's transfer bounds, held-out certificates, and measuring a model for them.

Only `complexity` and `job` import more than the standard library.
"""

from metamargin.theory.bounds import vc_bound

__all__ = ["vc_bound"]
