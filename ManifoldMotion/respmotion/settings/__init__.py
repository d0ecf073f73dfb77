"""One frozen class a job. Options, forms, saved state and reports are all made from these."""
