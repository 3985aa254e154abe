mod agents;
mod applying;
mod bundles;
mod competition;
mod project;
mod rulings;
mod sandbox;
mod slips;
