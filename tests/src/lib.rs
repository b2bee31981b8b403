//! File tests and oracle comparisons for hexweave.
