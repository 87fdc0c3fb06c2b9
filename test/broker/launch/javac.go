package launch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Compile returns a classpath with one class, from its source, and the jars of the
// group:artifact:version coordinates that it needs.
func Compile(ctx context.Context, class, source string, artifacts ...string) (string, error) {
	jars, err := classpath(ctx, class, artifacts...)
	if err != nil {
		return "", err
	}
	return compile(ctx, jars, class, source)
}

// compile returns the classpath jars with one more class, whose source is compiled once and kept
// in the user's cache folder.
func compile(ctx context.Context, jars, class, source string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	sum := sha256.Sum256([]byte(jars + "\x00" + source))
	dir := filepath.Join(cache, "esb", "classes", fmt.Sprintf("%s-%x", class, sum[:6]))
	return dir + ":" + jars, makeOnce(dir, func(work string) error {
		if _, err := exec.LookPath("javac"); err != nil {
			return fmt.Errorf("%w: %s needs a JDK, 17 or later: %w", ErrUnavailable, class, err)
		}
		if err := os.WriteFile(filepath.Join(work, class+".java"), []byte(source), 0o644); err != nil {
			return err
		}
		javac := exec.CommandContext(ctx, "javac", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-proc:none",
			"-encoding", "UTF-8", "-cp", jars, "-d", "made", class+".java")
		javac.Dir = work
		if out, err := javac.CombinedOutput(); err != nil {
			return fmt.Errorf("compile %s: %w\n%s", class, err, out)
		}
		return nil
	})
}
