//! Finds the packets in what a client sends, and checks their sizes before rmqtt reads them.

/// The limit on any packet but a PUBLISH, and on a PUBLISH's properties. Once decoded, lists of
/// short strings take over ten times their size. It has room for the largest will and the longest
/// password that MQTT allows, twice over.
pub(super) const MAX_CONTROL_BYTES: usize = 256 << 10;
const PUBLISH: u8 = 3;

pub(super) struct PacketScanner {
    is_v5: bool,
    max_packet_size: usize,
    /// How much of a packet that has passed the checks is still to come.
    rest_of_packet: usize,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Scan {
    /// These may go to rmqtt. The others must begin the next scan.
    pub checked_bytes: usize,
    /// The size of the largest packet that begins in them.
    pub largest_packet: usize,
    /// Why the packet after them is refused.
    pub problem: Option<&'static str>,
}

impl PacketScanner {
    pub fn new(is_v5: bool, max_packet_size: u32) -> Self {
        Self { is_v5, max_packet_size: max_packet_size as usize, rest_of_packet: 0 }
    }

    pub fn scan(&mut self, bytes: &[u8]) -> Scan {
        let mut scan = Scan::default();
        loop {
            let passed = self.rest_of_packet.min(bytes.len() - scan.checked_bytes);
            self.rest_of_packet -= passed;
            scan.checked_bytes += passed;
            match self.check(&bytes[scan.checked_bytes..]) {
                Some(Ok(size)) => {
                    self.rest_of_packet = size;
                    scan.largest_packet = scan.largest_packet.max(size);
                }
                Some(Err(problem)) => return Scan { problem: Some(problem), ..scan },
                None => return scan,
            }
        }
    }

    /// The size of the packet that begins here. `None` until enough of it has come.
    fn check(&self, packet: &[u8]) -> Option<Result<usize, &'static str>> {
        let Some((header, body)) = fixed_header(packet) else {
            return (packet.len() >= 5).then_some(Err("its packet has a malformed length"));
        };
        if body > self.max_packet_size {
            return Some(Err("its packet is over max_packet_size"));
        }
        if body > MAX_CONTROL_BYTES {
            if packet[0] >> 4 != PUBLISH {
                return Some(Err("its packet is no PUBLISH, and is over 256 KiB"));
            }
            if self.is_v5 && property_length(packet, header)? > MAX_CONTROL_BYTES {
                return Some(Err("the properties of its message are over 256 KiB"));
            }
        }
        Some(Ok(header + body))
    }
}

/// The length of a packet's fixed header, and that of the rest, which the header states.
pub(super) fn fixed_header(packet: &[u8]) -> Option<(usize, usize)> {
    let (digits, body) = variable_integer(packet.get(1..)?)?;
    Some((1 + digits, body))
}

/// The length of the properties of an MQTT 5 PUBLISH. They follow its topic and its packet id.
fn property_length(packet: &[u8], header: usize) -> Option<usize> {
    let topic = u16::from_be_bytes(*packet[header..].first_chunk()?);
    let packet_id = if packet[0] & 0b110 == 0 { 0 } else { 2 };
    let rest = packet.get(header + 2 + usize::from(topic) + packet_id..)?;
    match variable_integer(rest) {
        Some((_, length)) => Some(length),
        None => (rest.len() >= 4).then_some(usize::MAX),
    }
}

/// How many bytes MQTT's variable byte integer takes here, and its value.
fn variable_integer(bytes: &[u8]) -> Option<(usize, usize)> {
    let count = bytes.iter().take(4).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes[..count].iter().rev();
    Some((count, digits.fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f))))
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use rumqttc::v5::mqttbytes::QoS;
    use rumqttc::v5::mqttbytes::v5::{Packet, PingReq, Publish, PublishProperties};

    use super::*;

    fn message(payload_bytes: usize, properties: usize) -> Packet {
        let user_properties = vec![(String::new(), "x".repeat(60_000)); properties];
        let properties = Some(PublishProperties { user_properties, ..Default::default() });
        let message = Publish::new("a/b", QoS::AtLeastOnce, vec![0xff; payload_bytes], properties);
        Packet::Publish(Publish { pkid: 1, ..message })
    }

    #[test]
    fn the_outcome_does_not_depend_on_how_the_bytes_are_split() {
        let mut stream = BytesMut::new();
        for packet in [message(0, 0), Packet::PingReq(PingReq), message(100_000, 4)] {
            packet.write(&mut stream, None).unwrap();
        }
        let good_bytes = stream.len();
        message(0, 5).write(&mut stream, None).unwrap();
        for step in [1, 2, 3, 7, 8192, stream.len()] {
            let (mut scanner, mut passed, mut largest) = (PacketScanner::new(true, 1 << 20), 0, 0);
            let problem = (step..=stream.len()).step_by(step).find_map(|end| {
                let scan = scanner.scan(&stream[passed..end]);
                passed += scan.checked_bytes;
                largest = scan.largest_packet.max(largest);
                scan.problem
            });
            assert!(problem.unwrap().contains("properties"));
            assert_eq!((passed, largest), (good_bytes, message(100_000, 4).size()), "{step}");
        }
    }

    #[test]
    fn a_packet_is_refused_by_its_header() {
        for (header, cause) in [
            (&[0x30, 0x81, 0x80, 0x40][..], "max_packet_size"),
            (&[0x82, 0x81, 0x80, 0x10], "no PUBLISH"),
            (&[0x30, 0x80, 0x80, 0x80, 0x80], "malformed"),
        ] {
            let scan = PacketScanner::new(true, 1 << 20).scan(header);
            assert!(scan.checked_bytes == 0 && scan.problem.unwrap().contains(cause), "{scan:?}");
        }
    }
}
