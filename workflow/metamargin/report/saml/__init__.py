"""The tables and claims of SAML's supplement (Hao et al., 2019)."""
