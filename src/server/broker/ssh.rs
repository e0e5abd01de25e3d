//! One SSH command with a credential: no terminal, no input, no forwarding.

use std::time::Duration;

use russh::ChannelMsg;
use tokio::time::timeout;

use super::{Errand, Sent, Silence, gather};
use crate::model::receipt::Receipt;
use crate::model::vault::{Destination, Work};
use crate::queue::SshAnswer;
use crate::ssh;

pub(super) async fn run(work: Work, errand: Errand<'_>) -> Sent<SshAnswer> {
    let (Work::Ssh(command), Destination::Ssh { host, port, user, host_key }) =
        (work, errand.destination)
    else {
        return Err(Silence::NotSent("it is not an SSH command".into()));
    };
    let connecting = timeout(
        Duration::from_secs(15),
        ssh::connect((host, *port), user, host_key, errand.secret),
    )
    .await;
    let connected = connecting.unwrap_or_else(|_| Err("it did not answer".into()));
    let mut session =
        connected.map_err(|why| Silence::NotSent(format!("{}: {why}", errand.destination)))?;
    let (mut outputs, mut whole, mut exit_code) = ([Vec::new(), Vec::new()], [true; 2], None);
    let converse = async {
        let lost = |_| Silence::Unknown("the connection ended before the command did".into());
        session.channel.exec(true, command).await.map_err(lost)?;
        session.channel.eof().await.map_err(lost)?;
        while let Some(message) = session.channel.wait().await {
            match message {
                ChannelMsg::Data { data } => whole[0] &= gather(&mut outputs[0], &data),
                ChannelMsg::ExtendedData { data, .. } => whole[1] &= gather(&mut outputs[1], &data),
                ChannelMsg::ExitStatus { exit_status } => {
                    exit_code = Some(exit_status.min(255) as i32)
                }
                // As `ssh` reports it.
                ChannelMsg::ExitSignal { .. } => exit_code = Some(255),
                ChannelMsg::Failure => {
                    return Err(Silence::NotSent("the host refused to run a command".into()));
                }
                _ => {}
            }
        }
        Ok(())
    };
    let is_late =
        timeout(errand.max_time, converse).await.map_or(Ok(true), |ended| ended.map(|()| false))?;
    let why = if is_late {
        "it had not ended in time, and may still be running"
    } else {
        "the connection ended before the command did"
    };
    let exit_code = exit_code.ok_or_else(|| Silence::Unknown(why.into()))?;
    let [stdout, stderr] = [0, 1].map(|at| {
        errand
            .redactor
            .output(std::mem::take(&mut outputs[at]), (!whole[at]).then_some("it is over 16 MiB"))
    });
    Ok((SshAnswer { exit_code, stdout, stderr }, Receipt::of_exit(exit_code)))
}
