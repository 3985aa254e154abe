fn main() {
    // `dashboard` is a link, so that a packaged crate has the pages. Git on Windows makes it a file.
    let is_linked = std::path::Path::new("dashboard").is_dir();
    println!("cargo:rustc-check-cfg=cfg(linked_dashboard)");
    if is_linked {
        println!("cargo:rustc-cfg=linked_dashboard");
    }
    // A macro embeds the folder, and cargo cannot see a new file in it by itself.
    let folder = if is_linked {
        "dashboard"
    } else {
        "../relay/dashboard"
    };
    println!("cargo:rerun-if-changed={folder}");
}
