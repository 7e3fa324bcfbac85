/// Says so if a file only stands where the real one should be, whatever its format was meant to be.
pub fn stand_in(file: &[u8]) -> Option<&'static str> {
    match file {
        [] => Some("the file is empty"),
        _ if file.starts_with(b"version https://git-lfs") => {
            Some("the file is a Git LFS pointer; `git lfs pull` fetches its contents")
        }
        _ => None,
    }
}
