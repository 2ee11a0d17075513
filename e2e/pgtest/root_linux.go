package pgtest

import (
	"os"
	"syscall"
)

// NotAsRoot has the attributes of a process that refuses to run as root, as PostgreSQL does. They are nil for any other user.
// Root's process gets a user namespace, in which it has an ordinary user's id and still owns the test's files and programs.
func NotAsRoot() *syscall.SysProcAttr {
	if os.Geteuid() != 0 {
		return nil
	}
	const nobody = 65534
	return &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: nobody, HostID: 0, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Getegid(), Size: 1}},
	}
}
