//! The library behind `prof`.
