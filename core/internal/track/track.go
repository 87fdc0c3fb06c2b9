// Package track keeps what has happened to each message, after the message has gone too.
package track
