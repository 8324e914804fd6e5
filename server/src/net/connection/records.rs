//! The input of a connection with TLS.

use tracing::debug;

use super::{Connection, Intake, Phase};
use crate::mail::Notice;
use crate::net::Traffic;
use crate::net::output::Wire;
use crate::net::secure::Handshake;

impl Connection {
    pub fn handshake(&mut self) -> Option<&mut Handshake> {
        self.output.tls.as_mut()?.handshake.as_mut()
    }

    /// Returns whether it should now join the queue for [`Connection::shake_hands`].
    pub fn asks_for_a_turn(&mut self, wire: &mut Wire<'_>) -> bool {
        let Some(handshake) = self.handshake().filter(|it| !it.input.is_empty()) else {
            return false;
        };
        let was_queued = std::mem::replace(&mut handshake.is_queued, true);
        self.pace_reading(wire);
        !was_queued
    }

    /// Does the costly work on what has arrived of the handshake. An error is for the log.
    pub fn shake_hands(
        &mut self,
        wire: &mut Wire<'_>,
        intake: &mut Intake<'_>,
    ) -> Result<(), String> {
        let Some(handshake) = self.handshake() else { return Ok(()) };
        handshake.is_queued = false;
        let (mut input, peer) = (std::mem::take(&mut handshake.input), handshake.peer);
        // Requests that came with it are parsed only once it is known who the user is.
        let outcome = self.decrypt(&mut input, intake, |connection, plain, _| {
            connection.count_input(plain.len(), wire.traffic);
            connection.held.push(plain);
        });
        let tls = self.output.tls.as_mut().expect("it has a handshake");
        tls.flush(wire);
        if outcome.is_err() || !tls.session.is_handshaking() {
            tls.handshake = None;
        }
        if intake.settings.certificates_name_users
            && self.phase == Phase::Free
            && let Some(name) = tls.session.peer_common_name()
        {
            self.phase = Phase::Executing;
            intake.batch.notices.push(Notice::Certified(self.client, name.into()));
        }
        outcome.map_err(|error| match peer {
            Some(peer) => format!("{peer}: {error}"),
            None => error.to_string(),
        })
    }

    #[inline(never)]
    pub(super) fn receive_records(
        &mut self,
        bytes: &mut [u8],
        intake: &mut Intake<'_>,
        traffic: &Traffic,
    ) -> bool {
        if let Some(handshake) = self.handshake() {
            handshake.input.extend_from_slice(bytes);
            return true;
        }
        let mut needs_advancing = false;
        let outcome = self.decrypt(bytes, intake, |connection, plain, intake| {
            needs_advancing = connection.receive_plain(plain, intake, traffic);
        });
        if let Err(error) = outcome {
            debug!("Closing a client: {error}");
        }
        needs_advancing || self.input_ended
    }

    fn decrypt(
        &mut self,
        bytes: &mut [u8],
        intake: &mut Intake<'_>,
        mut deliver: impl FnMut(&mut Self, &[u8], &mut Intake<'_>),
    ) -> Result<(), tls::Error> {
        let mut tls = self.output.tls.take().expect("it has TLS");
        let outcome = tls.session.receive(bytes, |plain| deliver(self, plain, intake));
        if outcome.is_err() || tls.session.input_ended() {
            self.end_input(intake.batch);
        }
        if outcome.is_err() && self.phase < Phase::Finishing {
            self.phase = Phase::Finishing;
        }
        self.output.tls = Some(tls);
        outcome
    }
}
