//! The pieces of replies that are streams.

use crate::record::records;

records! {
    /// A part of a file or a log. One without any field shows that the stream is alive.
    FileFrame {
        #[serde(skip_serializing_if = "Option::is_none")]
        file: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        offset: Option<u64>,
        /// In base64.
        #[serde(skip_serializing_if = "Option::is_none")]
        data: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        file_event: Option<String>,
    }

    /// What a command in a task has written, or its end.
    ExecOutputFrame {
        #[serde(skip_serializing_if = "Option::is_none")]
        stdout as "stdout": Option<ExecData>,
        #[serde(skip_serializing_if = "Option::is_none")]
        stderr as "stderr": Option<ExecData>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        exited as "exited": bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        result as "result": Option<ExecResult>,
    }

    /// What is typed to it.
    ExecInputFrame {
        #[serde(skip_serializing_if = "Option::is_none")]
        stdin as "stdin": Option<ExecData>,
        #[serde(skip_serializing_if = "Option::is_none")]
        size as "tty_size": Option<TerminalSize>,
    }

    /// Bytes of one of its streams, or the end of that.
    ExecData {
        /// In base64.
        data as "data": String,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        close as "close": bool,
    }

    /// In characters.
    TerminalSize {
        height as "height": u16,
        width as "width": u16,
    }

    /// How it ended.
    ExecResult {
        exit_code as "exit_code": i32,
    }
}
