fn main() {
    // `sqlx::migrate!` embeds the folder, and cargo cannot see that by itself.
    println!("cargo:rerun-if-changed=migrations");
}
