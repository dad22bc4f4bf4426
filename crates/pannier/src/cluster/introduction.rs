//! How a joining machine finds a server, and makes sure that it is the token's before it shows the secret.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use pannier_client::{Client, Credentials, parse_address};
use pannier_host::wall_clock;
use pannier_https::Tls;
use pannier_model::Span;
use pannier_tls::{Invitation, Pin, Role};
use pannier_wire::{ClusterIdentity, EnrolRequest, Enrolled, endpoint};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
/// Long enough for an election.
const LEADER_PATIENCE: Duration = Duration::from_secs(30);
/// Well within the five minutes by which certificates are backdated.
const CLOCK_SKEW_MAX: Span = Span::minutes(2);

/// A server that has shown a certificate of the token's authority.
pub struct Introduction {
    pub server: SocketAddr,
    /// The RPC addresses of all.
    pub servers: Vec<SocketAddr>,
    client: Client,
}

fn client_of(server: SocketAddr, tls: &Tls) -> anyhow::Result<Client> {
    Ok(Client::new(parse_address(&format!("https://{server}"))?, tls, Credentials::default())?)
}

async fn identity_of(client: &Client) -> anyhow::Result<ClusterIdentity> {
    Ok(client.call(endpoint::CLUSTER_IDENTITY, []).adjust(|it| it.timeout(ANSWER_TIMEOUT)).read().await?)
}

impl Introduction {
    pub async fn by(invitation: &Invitation) -> anyhow::Result<Self> {
        let mut troubles = String::new();
        for &server in &invitation.servers {
            match Self::to(server, invitation.pin).await {
                Ok(introduction) => return Ok(introduction),
                Err(error) => troubles += &format!("\n  {server}: {error:#}"),
            }
        }
        bail!("cannot join by any server that the token names, so nothing was changed:{troubles}")
    }

    async fn to(server: SocketAddr, pin: Pin) -> anyhow::Result<Self> {
        // Nothing is sent but the question, and nothing of the answer is believed but an authority that fits the pin.
        let stranger = client_of(server, &Tls { skips_verification: true, ..Tls::default() })?;
        let claimed = identity_of(&stranger).await.context("see that its agent runs, and that its port is open")?;
        ensure!(
            Pin::of(&claimed.authority) == pin,
            "it has another authority than the token names, so the token is of another cluster, or from before a rotation"
        );
        let now = wall_clock();
        let (skew, direction) =
            if now < claimed.now { (claimed.now - now, "behind") } else { (now - claimed.now, "ahead of") };
        ensure!(
            skew <= CLOCK_SKEW_MAX,
            "this machine's clock is {} {direction} the server's; run a time service on both, as with `timedatectl \
             set-ntp true`",
            skew.rounded()
        );
        let authority = tempfile::NamedTempFile::new()?;
        std::fs::write(&authority, &claimed.authority)?;
        // By this name, no node can pose as a server.
        let server_name = Some(Role::Server.name_in("global"));
        let client =
            client_of(server, &Tls { authorities: vec![authority.path().into()], server_name, ..Tls::default() })?;
        let servers = identity_of(&client).await.context("it cannot prove that it is a server of the cluster")?.servers;
        Ok(Self { server, servers, client })
    }

    /// A firewall that lets only the API through would leave a member that cannot work.
    pub async fn check_rpc(&self) -> anyhow::Result<()> {
        let mut trouble = anyhow!("the cluster has no servers");
        for server in &self.servers {
            match timeout(ANSWER_TIMEOUT / 4, TcpStream::connect(server)).await.map_err(Into::into).flatten() {
                Ok(_) => return Ok(()),
                Err(error) => trouble = anyhow!("cannot reach {server}: {error}; open that port to this machine"),
            }
        }
        Err(trouble)
    }

    /// Asking again with the same key costs no further use of the token.
    pub async fn enrol(&self, request: &EnrolRequest) -> Result<Enrolled, pannier_client::Error> {
        let give_up_at = Instant::now() + LEADER_PATIENCE;
        loop {
            let call = self.client.call(endpoint::ENROL, []).body(request).adjust(|it| it.timeout(ANSWER_TIMEOUT));
            match call.read().await {
                Err(error) if error.may_pass() && Instant::now() < give_up_at => sleep(Duration::from_secs(1)).await,
                outcome => return outcome,
            }
        }
    }
}
