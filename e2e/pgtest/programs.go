package pgtest

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

// Program is the path of one of PostgreSQL's programs. They are in the folder that POSTGRES_BIN names, or else where
// scripts/install-tools has put them. Without them the test is skipped, or fails if CI is set.
func Program(t testing.TB, name string) string {
	t.Helper()
	folder := os.Getenv("POSTGRES_BIN")
	if folder == "" {
		folder = filepath.Join(os.Getenv("LAKEMILL_TOOLS"), "postgres", "bin")
	}
	path := filepath.Join(folder, name)
	_, err := os.Stat(path)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("%v; run make test-interop", err)
	}
	require.NoError(t, err)
	return path
}

// serverCommand prepares one of the programs that refuse to run as root. None of the user's own PG variables reach it.
func serverCommand(t testing.TB, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(Program(t, name), args...)
	cmd.Env = []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = NotAsRoot()
	return cmd
}

// emptyCluster has the files that initdb made. Copying them is much quicker than running it for each server.
var emptyCluster struct {
	sync.Mutex
	files fs.FS
}

func copyEmptyCluster(t testing.TB, dir string) {
	emptyCluster.Lock()
	defer emptyCluster.Unlock()
	if emptyCluster.files == nil {
		emptyCluster.files = initdb(t)
	}
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, os.CopyFS(dir, emptyCluster.files))
}

// initdb returns its files in memory, so that they outlast the test and leave nothing behind.
func initdb(t testing.TB) fs.FS {
	scratch := t.TempDir()
	passwordFile := filepath.Join(scratch, "password")
	require.NoError(t, os.WriteFile(passwordFile, []byte(Password), 0o600))
	dir := filepath.Join(scratch, "data")
	out, err := serverCommand(t, "initdb", "--pgdata", dir, "--username", User, "--pwfile", passwordFile,
		"--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput()
	require.NoError(t, err, "%s", out)

	made := os.DirFS(dir)
	files := fstest.MapFS{}
	err = fs.WalkDir(made, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		files[path] = &fstest.MapFile{Mode: entry.Type()}
		if !entry.IsDir() {
			files[path].Data, err = fs.ReadFile(made, path)
		}
		return err
	})
	require.NoError(t, err)
	return files
}
