"""The compiled code. Each kernel is serial and releases the GIL; `truefit.threads` spreads them."""
