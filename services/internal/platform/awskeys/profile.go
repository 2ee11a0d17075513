package awskeys

import (
	"cmp"
	"os"
	"path/filepath"

	"gopkg.in/ini.v1"
)

// Region is the region that the environment or the profile names, or else us-east-1.
func Region() string {
	return cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), readProfile()["region"], "us-east-1")
}

// S3Endpoint is the store's URL that the environment or the profile names, or "".
func S3Endpoint() string {
	return cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), readProfile()["endpoint_url"])
}

func profileName() string { return cmp.Or(os.Getenv("AWS_PROFILE"), "default") }

func configFile() string { return cmp.Or(os.Getenv("AWS_CONFIG_FILE"), inHome("config")) }

func credentialsFile() string {
	return cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), inHome("credentials"))
}

func inHome(name string) string {
	home, _ := os.UserHomeDir() // with no home, the file is not found
	return filepath.Join(home, ".aws", name)
}

// readProfile returns the chosen profile of the AWS config file, which is often absent. Unlike the SDK's reader,
// it does not mind a profile whose keys cannot be used, since they may come from elsewhere.
func readProfile() map[string]string {
	file, err := ini.LoadSources(ini.LoadOptions{AllowNestedValues: true}, configFile())
	if err != nil {
		return nil
	}
	section := profileName()
	if section != "default" {
		section = "profile " + section
	}
	return file.Section(section).KeysHash()
}

// profileStamp tells apart the versions of the config file and the credentials file. That of a missing file is zero.
type profileStamp [2]struct{ modified, size int64 }

func stampProfile() (stamp profileStamp) {
	for i, path := range []string{configFile(), credentialsFile()} {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			stamp[i].modified = info.ModTime().UnixNano()
			stamp[i].size = info.Size()
		}
	}
	return stamp
}
