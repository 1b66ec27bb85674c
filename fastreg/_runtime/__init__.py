"""What any numerical program needs of its host: threads, BLAS limits, memory and extras."""
