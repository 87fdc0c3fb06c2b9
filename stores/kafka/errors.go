package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
)

var (
	errClosed    = fmt.Errorf("%w: the store is closed", sdk.ErrUnavailable)
	errRebalance = fmt.Errorf("%w: the consumer group is sharing out its partitions anew", sdk.ErrUnavailable)
	errSlow      = fmt.Errorf("no answer within %v", callTimeout)
	errTooLarge  = errors.New("message too large")
)

func isAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// failed turns the code in a response into an error.
func failed(code sarama.KError) error {
	if code == sarama.ErrNoError {
		return nil
	}
	return code
}

func passing(err error) bool {
	return isAny(err, sarama.ErrLeaderNotAvailable, sarama.ErrNotLeaderForPartition, sarama.ErrUnknownTopicOrPartition,
		sarama.ErrOffsetNotAvailable, sarama.ErrOffsetsLoadInProgress, sarama.ErrConsumerCoordinatorNotAvailable,
		sarama.ErrNotCoordinatorForConsumer, sarama.ErrNotController, sarama.ErrReplicaNotAvailable, sarama.ErrNotConnected)
}

func forbidden(err error) bool {
	return isAny(err, sarama.ErrTopicAuthorizationFailed, sarama.ErrGroupAuthorizationFailed, sarama.ErrClusterAuthorizationFailed)
}

// explain says what went wrong in the terms of the parameters that can put it right.
func (s *store) explain(err error) error {
	if err == nil || isAny(err, sdk.ErrUnavailable, sdk.ErrNotFound, errTooLarge) {
		return err
	}
	brokers := strings.Join(s.brokers, ",")
	what := "Kafka at " + brokers
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, sarama.ErrSASLAuthenticationFailed):
		what = fmt.Sprintf("wrong credentials: Kafka at %s refused the %s password of user %q", brokers, s.mechanism, s.user)
	case isAny(err, sarama.ErrUnsupportedSASLMechanism, sarama.ErrIllegalSASLState):
		what += " does not offer sasl.mechanism " + s.mechanism
	case errors.Is(err, sarama.ErrGroupAuthorizationFailed):
		what = fmt.Sprintf("missing permission: esb needs Read on the Kafka group %q", s.group)
	case forbidden(err) && s.inbound:
		what = "missing permission: esb needs Read on the inbound endpoint's Kafka topics"
	case forbidden(err):
		what = fmt.Sprintf("missing permission: esb needs Read and Write on the Kafka topics %q and %q, Create if they are missing, and Delete to truncate", s.topic, s.stateTopic())
	case errors.Is(err, sarama.ErrInvalidSessionTimeout):
		what += fmt.Sprintf(" does not allow a session timeout of %v", s.sessionTimeout)
	case untrusted:
		what += " has a certificate that is not trusted; see tls.ca.file"
	case errors.Is(err, sarama.ErrOutOfBrokers) && isAny(err, io.EOF, io.ErrUnexpectedEOF):
		what += " hung up; it may be stopping, or expect other TLS or SASL settings"
	}
	return fmt.Errorf("%w: %s: %w", sdk.ErrUnavailable, what, err)
}
