package alias

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPathFindsItsFieldUnderAnyNames(t *testing.T) {
	person := &Record{Fields: []Field{{Key: "mail", Others: []string{"email"}}}}
	person.Fields = append(person.Fields, Field{Key: "boss", Others: []string{"chief"}, Inner: person})

	require.Equal(t, []string{"EMAIL", "mail"}, person.Paths("EMAIL"))
	require.Contains(t, person.Paths("chief.boss.email"), "boss.boss.mail")
	require.Equal(t, []string{"email.host", "mail.host"}, person.Paths("email.host"))
	require.Equal(t, []string{"other"}, person.Paths("other"))
	require.Same(t, person, person.Below("boss.Boss"))
	require.Nil(t, person.Below("mail.host"))
}

func TestWhatAMemoryHasHandedOutNeverChanges(t *testing.T) {
	m := NewMemory(nil)
	m.Learn("1", "email")
	stored := m.All()
	m.Learn("1", "mail")
	m.Learn("1", "mail")
	require.Equal(t, map[string][]string{"1": {"email"}}, stored)
	require.Equal(t, []string{"email", "mail"}, m.Of("1"))
	require.Equal(t, 2, m.Version())
}
