//! Passes that simplify the SSA IR without changing its loop nests.
