package tape

// Member is a key of an object with its value, both as JSON text. Name is the key's content.
type Member struct {
	Name       string
	Key, Value []byte
	// Token is the value's.
	Token uint32
}

// Members lists those of the value at token, and none if it is no object.
func (t *Tape) Members(token uint32) (members []Member) {
	for key := token + 1; t.Tokens[token].Kind == Object && key < t.Tokens[token].Next; key = t.Tokens[key+1].Next {
		members = append(members, Member{t.Content(key), t.Raw(key), t.Raw(key + 1), key + 1})
	}
	return members
}

// Content is the text of the string at token, and "" for any other value.
func (t *Tape) Content(token uint32) string {
	raw := t.Raw(token)
	switch t.Tokens[token].Kind {
	case String:
		return string(raw[1 : len(raw)-1])
	case Escaped:
		text, _ := Unescape(nil, raw[1:len(raw)-1])
		return string(text)
	}
	return ""
}

// AppendObject appends the object that has the members.
func AppendObject(dst []byte, members []Member) []byte {
	dst = append(dst, '{')
	for i, m := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(append(append(dst, m.Key...), ':'), m.Value...)
	}
	return append(dst, '}')
}
