use std::time::Duration;

use pannier_artifact::Request;
use pannier_https::{Peer, Tls};
use pannier_model::{ArtifactMode, Secret};

use crate::server::{LOGIN, Server};
use crate::site::{Site, has};

const APP: &str = "mkdir -p app-1/bin; echo run > app-1/bin/run; chmod 4755 app-1/bin/run; echo read > app-1/é.txt
    ln -s bin/run app-1/link";
const APP_FILES: &str = "app-1/bin/run=run app-1/link=bin/run app-1/é.txt=read";

fn as_file(request: Request) -> Request {
    Request { mode: ArtifactMode::File, destination: "local/in/one".into(), ..request }
}

#[tokio::test]
async fn a_file_is_named_by_its_url_its_option_or_its_destination() {
    let site = Site::new("echo hello > 'a b.txt'");
    let request = |options| site.request("http://HOST/a%20b.txt", options);
    assert_eq!(site.files(request(&[])).await, "a b.txt=hello");
    assert_eq!(site.files(request(&[("filename", "other")])).await, "other=hello");
    assert_eq!(site.files(as_file(request(&[]))).await, "in/one=hello");
    assert_eq!(site.sh("stat -c %a a/t/local/in a/t/local/in/one"), "755\n644");
    for destination in ["/local/x".into(), site.path("a/t/local/x").display().to_string(), "../t/./local/x".into()] {
        assert_eq!(site.files(Request { destination, ..request(&[]) }).await, "x/a b.txt=hello");
    }
    site.failure(Request { mode: ArtifactMode::Dir, ..request(&[]) }, "mode \"dir\"").await;
    site.failure(site.request("http://HOST/", &[]), "names no file").await;
}

#[tokio::test]
async fn the_server_gets_headers_a_password_and_the_query_as_written() {
    let site = Site::new("echo hello > f");
    let source = format!("http://{LOGIN}@HOST/private/f?sig=a%2Fb+c&archive=false&v=1");
    let mut request = site.request(&source, &[("v", "2&3")]);
    request.headers = [("User-Agent".into(), "job".into()), ("X-Token".into(), "sesame".into())].into();
    assert_eq!(site.files(request.clone()).await, "f=hello");
    let head = site.server.last_request();
    assert!(head.starts_with("GET /private/f?sig=a%2Fb+c&v=2%263 "), "{head}");
    assert!(head.contains("user-agent: job\r\n") && head.contains("x-token: sesame\r\n"), "{head}");

    request.headers.insert("X-Token".into(), "sesame\r\nX-Other: 1".into());
    assert!(!site.failure(request, "\"X-Token\"").await.to_string().contains("sesame"));

    let other = Server::start(&site.path("www"), false);
    let source = format!("http://{LOGIN}@HOST/private/moved/{}/f?sig=sesame", other.address);
    assert_eq!(site.files(site.request(&source, &[])).await, "f=hello");
    let head = other.last_request();
    assert!(head.starts_with("GET /f ") && !head.contains("Basic") && !head.contains("sesame"), "{head}");
}

#[tokio::test]
async fn a_failure_names_the_source_and_the_cause_but_no_secret() {
    let mut site = Site::new("head -c 5000 /dev/zero > big");
    site.limits.download_bytes_max = Some(4999);
    for (path, words, is_retryable) in [
        ("absent", "404 Not Found", true),
        ("private/f", "401 Unauthorized", true),
        ("cut", "end of file", true),
        ("big", "http_max_size", false),
        ("unannounced", "http_max_size", false),
        ("stalled", "http_read_timeout", true),
    ] {
        site.limits.http_timeout = (path == "stalled").then_some(Duration::from_millis(100));
        let error = site.failure(site.request(&format!("http://me:sesame@HOST/{path}?k=sesame"), &[]), words).await;
        let text = error.to_string();
        assert!(text.starts_with(&format!("http://{}/{path}: ", site.server.address)), "{text}");
        assert!(!text.contains("sesame") && error.is_retryable() == is_retryable, "{error:?}");
        assert_eq!(site.listing(), "");
    }
}

#[tokio::test]
async fn a_certificate_is_verified_unless_the_job_says_not_to() {
    if !has(&["openssl"]) {
        return;
    }
    let mut site = Site::new("echo hello > f");
    site.server = Server::start(&site.path("www"), true);
    let request = site.request("https://HOST/f", &[]);
    site.failure(request.clone(), "certificate").await;
    assert_eq!(site.files(Request { is_insecure: true, ..request }).await, "f=hello");
}

/// The client of Consul and Vault, which is tested here for the sake of these servers.
#[tokio::test]
async fn a_token_follows_no_redirect_out_of_tls() {
    if !has(&["openssl"]) {
        return;
    }
    let site = Site::new("mkdir v1; echo 7 > v1/f");
    let [plain, secure] = [false, true].map(|has_tls| Server::start(&site.path("www"), has_tls));
    let ask = async |origin: String| {
        let tls = Tls { skips_verification: true, ..Tls::default() };
        let peer = Peer::new("Vault", &format!("{origin}/moved/{}", plain.address), &tls).unwrap();
        peer.request("GET", "f").header("x-vault-token", &Secret("sesame".into())).send().await
    };
    assert!(ask(format!("https://{}", secure.address)).await.is_err());
    assert!(secure.last_request().contains("sesame") && plain.last_request().is_empty());
    assert_eq!(ask(format!("http://{}", plain.address)).await.unwrap(), 7);
}

#[tokio::test]
async fn checksums_are_verified_before_anything_is_written() {
    let site = Site::new(
        "echo hello > f; echo other > g; sha256sum g ./f > gnu; md5sum --tag g f > bsd; sha1sum -b g f > binary
        sha512sum < f | cut -d' ' -f1 > bare; sha256sum g > lacking",
    );
    for algorithm in ["md5", "sha1", "sha256", "sha512"] {
        let sum = |file| site.sh(&format!("{algorithm}sum www/{file} | cut -d' ' -f1"));
        let right = format!("{algorithm}:{}", sum("f"));
        let wrong = format!("{algorithm}:{}", sum("g"));
        assert_eq!(site.files(site.request("http://HOST/f", &[("checksum", &right)])).await, "f=hello");
        assert_eq!(site.files(site.request(&format!("http://HOST/f?checksum={}", sum("f")), &[])).await, "f=hello");
        site.sh("echo old > a/t/local/f");
        let words = format!("its checksum is {right}, but the job expects {wrong}");
        site.failure(site.request(&format!("http://HOST/f?checksum={wrong}"), &[]), &words).await;
        assert_eq!(site.listing(), "f=old");
    }
    let listed = |list: &str| site.request("http://HOST/f", &[("checksum", &format!("file:http://HOST/{list}"))]);
    for list in ["gnu", "bsd", "binary", "bare"] {
        assert_eq!(site.files(listed(list)).await, "f=hello");
    }
    site.failure(listed("lacking"), "no line for \"f\"").await;
    site.failure(site.request("http://HOST/g?checksum=file:http://HOST/bare", &[]), "its checksum is sha512").await;
    site.failure(site.request("http://HOST/f?checksum=crc:00", &[]), "checksum must be").await;
    site.failure(site.request("http://HOST/f?checksum=file:/etc/passwd", &[]), "expected a URL").await;
}

#[tokio::test]
async fn every_format_is_unpacked() {
    if !has(&["bzip2", "xz", "zstd", "zip"]) {
        return;
    }
    let site = Site::new(&format!(
        "{APP}; tar cf a.tar app-1; zip -qry a.zip app-1; seq 60000 > n
        for pair in gzip:gz bzip2:bz2 xz:xz zstd:zst; do
            pack=${{pair%:*}}; end=${{pair#*:}}; $pack < a.tar > a.tar.$end
            (head -n 30000 n | $pack; tail -n 30000 n | $pack) > n.$end; head -c -5 n.$end > short.$end
        done
        cp a.tar.gz a.tgz; cp a.zip download; pzstd -q < n > parallel.zst"
    ));
    let request = |name: &str| site.request(&format!("http://HOST/{name}"), &[]);
    for name in "a.tar a.tar.gz a.tgz a.tar.bz2 a.tar.xz a.tar.zst a.zip download?archive=zip".split(' ') {
        assert_eq!(site.files(request(name)).await, APP_FILES, "{name}");
        site.fetch(&request(name)).await.unwrap();
        assert_eq!(site.sh("stat -c %a a/t/local/app-1/bin/run"), "755", "{name}");
    }
    for end in ["gz", "bz2", "xz", "zst"] {
        assert_eq!(site.files(request(&format!("n.{end}"))).await, "n=1");
        site.failure(request(&format!("short.{end}")), "\"short\"").await;
        site.sh("cmp www/n a/t/local/n; test ! -e a/t/local/short");
    }
    assert_eq!(site.files(as_file(request("parallel.zst"))).await, "in/one=1");
    site.sh("cmp www/n a/t/local/in/one");
    assert!(site.files(request("a.tgz?archive=false")).await.starts_with("a.tgz="));
    site.failure(request("n?archive=rar"), "one of tar.gz").await;
    site.failure(request("n?archive=zip"), "cannot be read as zip").await;
    site.failure(request("n?archive=tar"), "cannot be read as tar").await;
}

#[tokio::test]
async fn a_part_of_an_archive_can_be_chosen() {
    let site = Site::new(&format!(
        "{APP}; tar czf a.tgz app-1; tar cf one.tar app-1/bin; cp -r app-1 b; tar cf 2.tar app-1 b"
    ));
    let request = |name: &str| site.request(&format!("http://HOST/{name}"), &[]);
    assert_eq!(site.files(request("a.tgz//app-1/bin")).await, "run=run");
    assert_eq!(site.files(request("a.tgz//*")).await, "bin/run=run link=bin/run é.txt=read");
    assert_eq!(site.files(as_file(request("a.tgz//app-*/bin/run"))).await, "in/one=run");
    assert_eq!(site.files(as_file(request("one.tar"))).await, "in/one=run");
    site.failure(as_file(request("a.tgz")), "exactly one plain file").await;
    site.failure(request("a.tgz//absent"), "nothing matches").await;
    site.failure(request("2.tar//*"), "matches \"app-1\" too").await;
}

#[tokio::test]
async fn what_is_made_goes_to_the_owner_and_the_rest_stays() {
    if !has(&["root"]) {
        return;
    }
    let site =
        Site::new(&format!("{APP}; chmod 700 app-1; tar czf a.tgz --owner=7 -C app-1 .; chmod 777 ../a/t/local"));
    let request = site.request("http://HOST/a.tgz", &[]);
    site.fetch(&request).await.unwrap();
    assert_eq!(site.sh("stat -c '%a %u' a/t/local a/t/local/bin/run"), "777 0\n755 0");
    site.fetch(&Request { owner: Some((1234, 99)), destination: "local/new/deep".into(), ..request }).await.unwrap();
    assert_eq!(site.sh("find a/t/local/new -printf '%U:%G\\n' | uniq -c"), "6 1234:99");
}
