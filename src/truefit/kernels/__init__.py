"""The compiled code. Each kernel is serial and releases the GIL; `base.threads` spreads them."""
