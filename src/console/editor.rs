//! Edits a value in the reviewer's own editor.

use std::io::{self, Write as _};
use std::path::Path;

/// The terminal must have been handed back first.
pub async fn edit(text: &str) -> Result<String, String> {
    let editor = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
    let editor = editor.unwrap_or_else(|| "vi".to_owned());
    run(&editor, text).await.map_err(|error| format!("{editor}: {error}. The value is unchanged."))
}

async fn run(editor: &str, text: &str) -> io::Result<String> {
    let suffix =
        if text.starts_with("diff --git ") || text.starts_with("--- ") { ".diff" } else { ".txt" };
    let mut file = tempfile::Builder::new().prefix("yeanay-").suffix(suffix).tempfile()?;
    file.write_all(text.as_bytes())?;
    // The text is an agent's, and Vim would obey settings written in it.
    let script =
        format!("{editor} {} \"$1\"", if is_vim(editor) { "--cmd 'set nomodeline'" } else { "" });
    let status = tokio::process::Command::new("sh")
        .args(["-c", &script, "sh"])
        .arg(file.path())
        .status()
        .await?;
    if !status.success() {
        return Err(io::Error::other(status.to_string()));
    }
    let mut edited = std::fs::read_to_string(file.path())?;
    // Editors end a file with a newline, which was no part of the value.
    if !text.ends_with('\n') && edited.ends_with('\n') {
        edited.pop();
    }
    Ok(edited)
}

/// Also behind a link, as `vi` and `editor` usually are.
fn is_vim(editor: &str) -> bool {
    let program = Path::new(editor.split_whitespace().next().unwrap_or_default());
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let real =
        std::env::split_paths(&folders).find_map(|folder| folder.join(program).canonicalize().ok());
    let stems = [Some(program), real.as_deref()].into_iter().flatten().filter_map(Path::file_stem);
    stems.filter_map(|stem| stem.to_str()).any(|stem| ["vim", "nvim", "gvim"].contains(&stem))
}
