//! An embedded MQTT 5 broker for A2A agents.
