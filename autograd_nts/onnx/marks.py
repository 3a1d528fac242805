"""What our own files say, beyond the standard."""

NOT_TRAINED = "autograd_nts: not trained"  # the `doc_string` of a weight that is a buffer
