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
	errReplaced  = errors.New("a topic of the store was deleted and made again")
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
		sarama.ErrNotCoordinatorForConsumer, sarama.ErrNotController, sarama.ErrReplicaNotAvailable, sarama.ErrNotConnected,
		sarama.ErrFencedLeaderEpoch, sarama.ErrUnknownLeaderEpoch)
}

func forbidden(err error) bool {
	return isAny(err, sarama.ErrTopicAuthorizationFailed, sarama.ErrGroupAuthorizationFailed, sarama.ErrClusterAuthorizationFailed)
}

// declined reports whether a cluster, or a service that speaks its protocol, does not allow a request as it is.
func declined(err error) bool {
	return isAny(err, sarama.ErrPolicyViolation, sarama.ErrInvalidConfig, sarama.ErrInvalidRequest, sarama.ErrUnsupportedVersion)
}

// needs names what to grant, if an error is for want of a permission.
func needs(err error, format string, args ...any) error {
	if !forbidden(err) || errors.Is(err, sdk.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: missing permission: esb needs %s: %w", sdk.ErrUnavailable, fmt.Sprintf(format, args...), err)
}

func needsWrite(err error, topic string) error {
	if errors.Is(err, sarama.ErrClusterAuthorizationFailed) {
		return needs(err, "Write on the Kafka topic %q, and before Kafka 2.8 IdempotentWrite on the cluster", topic)
	}
	return needs(err, "Write on the Kafka topic %q", topic)
}

// reason is the text of explain, to follow other words.
func (s *store) reason(err error) string {
	return strings.TrimPrefix(s.explain(err).Error(), sdk.ErrUnavailable.Error()+": ")
}

// explain says what went wrong in the terms of the parameters that can put it right.
func (s *store) explain(err error) error {
	_, tooLarge := errors.AsType[*sdk.TooLargeError](err)
	if err == nil || tooLarge || isAny(err, sdk.ErrUnavailable, sdk.ErrNotFound) {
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
	case forbidden(err) && s.pattern != nil:
		what = "missing permission: esb needs Read on the Kafka topics that topic.pattern matches"
	case forbidden(err) && s.inbound:
		what = fmt.Sprintf("missing permission: esb needs Read on the inbound endpoint's Kafka topics %q", s.topics)
	case forbidden(err):
		what = fmt.Sprintf("missing permission: esb needs Read and Write on the Kafka topics %q and %q", s.topic, s.stateTopic())
	case errors.Is(err, sarama.ErrInvalidSessionTimeout):
		what += fmt.Sprintf(" does not allow a session timeout of %v", s.sessionTimeout)
	case untrusted:
		what += " has a certificate that is not trusted; see tls.ca.file"
	case errors.Is(err, sarama.ErrOutOfBrokers) && isAny(err, io.EOF, io.ErrUnexpectedEOF):
		what += " hung up; it may be stopping, or expect other TLS or SASL settings"
	}
	return fmt.Errorf("%w: %s: %w", sdk.ErrUnavailable, what, err)
}
