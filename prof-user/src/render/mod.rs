//! What the commands write: views for people, and exports for other tools.

pub mod annotate;
pub mod dump;
pub mod export;
pub mod html;
mod ticks;
pub mod view;
