//! Passes that reshape loop nests.
