//! Runs the real binary against its own ceiling and against servers that misbehave.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixListener;
use std::process::{Child, Command, Stdio};

fn bench(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ringkv-bench"));
    command.args(arguments.split_whitespace());
    command
}

/// Standard output on success, standard error on failure.
fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

struct Ceiling {
    child: Child,
    port: String,
}

impl Ceiling {
    fn start(job: &str) -> Self {
        let mut child = bench(&format!("ceiling {job}")).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { child, port: line.trim().rsplit(':').next().unwrap().to_owned() }
    }

    fn load(&self, arguments: &str) -> Result<String, String> {
        run(&mut bench(&format!("load --port {} {arguments}", self.port)))
    }
}

impl Drop for Ceiling {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn every_request_to_the_ceiling_is_answered() {
    for (job, traffic, commands) in [
        ("-w get", "-n 1001 --depth 16 --zipf", 1001),
        ("-w get -c 300", "-n 1000 --rate 100000", 1000),
        ("-w get -c 3 -d 1000000", "-n 10 --depth 2", 10),
        ("-w set -c 3 -d 1000000", "-n 10 --depth 2", 10),
        ("-w rpush-lpop", "-n 500 --depth 7", 1000),
    ] {
        let report = Ceiling::start(job).load(&format!("--ceiling {job} {traffic}")).unwrap();
        assert!(report.contains(&format!(": {commands} commands in ")), "{job}: {report}");
    }
}

#[test]
fn the_value_of_another_key_fails_the_run() {
    let error = Ceiling::start("").load("--no-preload -n 100").unwrap_err();
    assert!(error.contains("wrong reply"), "{error}");
}

#[test]
fn an_error_reply_or_a_close_fails_the_run() {
    for (workload, reply, message) in [
        ("get", "-ERR out of luck\r\n", "ERR out of luck"),
        ("incr", "-ERR out of luck\r\n", "ERR out of luck"),
        ("get", "$-1\r\n", "wrong reply"),
        ("get", "", "closed a connection"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("socket");
        let listener = UnixListener::bind(&path).unwrap();
        let server = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            assert_ne!(stream.read(&mut [0; 1024]).unwrap(), 0);
            stream.write_all(reply.as_bytes()).unwrap();
        });
        let mut load = bench(&format!("load --no-preload -c 1 -n 1 -w {workload} --socket"));
        let error = run(load.arg(&path)).unwrap_err();
        assert!(error.contains(message), "{error}");
        server.join().unwrap();
    }
}

#[test]
fn a_comparison_writes_its_table_json_and_plot() {
    let dir = tempfile::tempdir().unwrap();
    let mut compare = bench("compare --servers ceiling --only get-depth1 -r 2 -t 0.01 --out");
    run(compare.arg(dir.path())).unwrap();
    let read = |name| std::fs::read_to_string(dir.path().join(name)).unwrap();

    let json: serde_json::Value = serde_json::from_str(&read("results.json")).unwrap();
    let [row] = json["rows"].as_array().unwrap().as_slice() else { panic!("not one row: {json}") };
    assert_eq!(row["cells"]["ceiling"]["rounds"].as_array().unwrap().len(), 2);
    assert!(read("results.md").contains("| get-depth1 "));
    assert!(read("results.svg").contains("get-depth1"));
}

/// Needs the server's binary, which `cargo test --workspace` builds beside this one.
#[test]
fn every_data_command_of_the_server_has_a_workload_or_a_reason() {
    let dir = tempfile::tempdir().unwrap();
    let mut compare = bench("compare types --servers ringkv --only ping -r 1 -t 0.01 --out");
    let table = run(compare.arg(dir.path()).args(["--through", "resp2,resp3,multi,lua"])).unwrap();
    assert_eq!(table.matches("ping-small").count(), 4, "{table}");
}
