package launch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// classpath lists the jars of the group:artifact:version coordinates and of all that they need.
// Maven is asked once, and the jars are kept in the user's cache folder.
func classpath(ctx context.Context, name string, artifacts ...string) (string, error) {
	if _, err := exec.LookPath("java"); err != nil {
		return "", fmt.Errorf("%w: %s needs Java 17 or later: %w", ErrUnavailable, name, err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	sum := sha256.Sum256([]byte(strings.Join(artifacts, " ")))
	dir := filepath.Join(cache, "esb", "brokers", fmt.Sprintf("%s-%x", name, sum[:6]))
	if err := makeOnce(dir, func(work string) error { return fetchJars(ctx, work, artifacts) }); err != nil {
		return "", fmt.Errorf("%w: get the jars of %s with Maven: %w", ErrUnavailable, name, err)
	}
	return filepath.Join(dir, "*"), nil
}

// makeOnce makes dir, unless it exists, from the folder "made" that fill leaves in work.
// It appears whole or not at all.
func makeOnce(dir string, fill func(work string) error) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	// Maven's own repository is not safe for two downloads at once either.
	lock, err := os.Create(filepath.Join(filepath.Dir(dir), "lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	work, err := os.MkdirTemp(filepath.Dir(dir), "work-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := fill(work); err != nil {
		return err
	}
	return os.Rename(filepath.Join(work, "made"), dir)
}

func fetchJars(ctx context.Context, work string, artifacts []string) error {
	pom := "<project><modelVersion>4.0.0</modelVersion><groupId>esb</groupId><artifactId>broker</artifactId><version>1</version><dependencies>"
	for _, artifact := range artifacts {
		c := strings.Split(artifact, ":")
		pom += fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>", c[0], c[1], c[2])
	}
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), []byte(pom+"</dependencies></project>"), 0o644); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	mvn := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet",
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=made")
	mvn.Dir = work
	if out, err := mvn.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

const quickJIT, smallHeap = "-XX:TieredStopAtLevel=1", "-Xms64m"

// FullJIT changes the result of [JavaArgs] for a JVM whose speed is measured.
func FullJIT(args []string) []string {
	return append([]string{"-Xms512m"}, slices.DeleteFunc(args, func(arg string) bool { return arg == quickJIT || arg == smallHeap })...)
}

// JavaArgs returns the arguments of `java` for a JVM that starts quickly, stays small and logs only warnings.
func JavaArgs(classpath string, args ...string) []string {
	return append([]string{
		smallHeap, "-Xmx512m", "-XX:+UseSerialGC", quickJIT, "-XX:-UsePerfData",
		"-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-Dorg.slf4j.simpleLogger.showDateTime=true", "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
		"-cp", classpath,
	}, args...)
}
