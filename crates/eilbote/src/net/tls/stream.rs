//! One connection's encryption, as a stream over its socket.

use std::io::{self, IoSlice, Read, Write};

use rustls::{AlertDescription, CertificateError, ClientConnection};

use super::verify::webpki_error;
use crate::error::{Error, ErrorKind};
use crate::net::socket::Socket;

/// How much is encrypted for one write: few system calls, yet still in the cache when the kernel copies it.
const WRITE_SIZE: usize = 256 << 10;

pub(in crate::net) struct Encryption(ClientConnection);

struct Stream<'a> {
    tls: &'a mut ClientConnection,
    socket: &'a mut Socket,
}

impl Encryption {
    pub fn new(mut connection: ClientConnection) -> Self {
        connection.set_buffer_limit(Some(WRITE_SIZE));
        Self(connection)
    }

    pub fn is_handshaking(&self) -> bool {
        self.0.is_handshaking()
    }

    /// A TLS failure comes out of it as an [`Error`] within the `io::Error`.
    pub fn over<'a>(&'a mut self, socket: &'a mut Socket) -> impl Read + Write + 'a {
        Stream { tls: &mut self.0, socket }
    }
}

impl Write for Stream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    /// rustls gathers the slices straight into records and encrypts them in place, so this copies once.
    fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        self.flush()?;
        self.tls.writer().write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.tls.wants_write() {
            if self.tls.write_tls(self.socket)? == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
        }
        Ok(())
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.tls.reader().read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // Frames carry their length, so an end without TLS's own goodbye cannot pass for a whole one.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(0),
                other => return other,
            }
            self.tls.read_tls(self.socket)?;
            let was_handshaking = self.tls.is_handshaking();
            if let Err(cause) = self.tls.process_new_packets() {
                if was_handshaking {
                    // The alert tells the broker's log why we left.
                    drop(self.flush());
                }
                return Err(io::Error::other(explain(cause, was_handshaking)));
            }
        }
    }
}

fn explain(cause: rustls::Error, handshaking: bool) -> Error {
    use AlertDescription::*;
    use rustls::Error::*;
    let advice = match &cause {
        InvalidCertificate(problem) => certificate_advice(problem),
        // With TLS 1.3 the verdict on the client's certificate comes after the client has finished.
        AlertReceived(
            CertificateRequired
            | BadCertificate
            | UnsupportedCertificate
            | CertificateUnknown
            | CertificateExpired
            | CertificateRevoked
            | UnknownCA
            | AccessDenied,
        ) => {
            "the broker wants a client certificate that it trusts; check ssl.keystore.location or ssl.certificate.location"
        }
        AlertReceived(HandshakeFailure) => {
            "the broker wants a client certificate, or shares no cipher suite with us; its log says which"
        }
        AlertReceived(ProtocolVersion) | PeerIncompatible(_) => {
            "the broker shares no TLS version or cipher suite with us; check ssl.enabled.protocols and ssl.cipher.suites"
        }
        InvalidMessage(_) if handshaking => "this port does not speak TLS; check the port and security.protocol",
        _ => return Error::new(ErrorKind::Connection, "TLS failed").caused_by(Some(cause)),
    };
    Error::new(ErrorKind::Tls, format!("{advice} ({cause})"))
}

fn certificate_advice(problem: &CertificateError) -> &'static str {
    use CertificateError::*;
    match problem {
        _ if webpki_error(problem) == Some(&webpki::Error::UnsupportedCertVersion) => {
            "the broker's certificate is of X.509 version 1; issue it again with a subjectAltName"
        }
        _ if matches!(problem, UnknownIssuer | BadSignature)
            || webpki_error(problem) == Some(&webpki::Error::CaUsedAsEndEntity) =>
        {
            "the broker's certificate comes from an unknown CA; put that CA in ssl.truststore.location"
        }
        NotValidForName | NotValidForNameContext { .. } => {
            "the broker's certificate is for another host; connect by a name in its subjectAltName"
        }
        Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => {
            "the broker's certificate is not valid now; renew it, or check this machine's clock"
        }
        Revoked => "the broker's certificate is revoked",
        _ => "the broker's certificate is not acceptable",
    }
}
