//! Registering and discovering A2A agents on an MQTT broker.
