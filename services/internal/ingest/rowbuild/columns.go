package rowbuild

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

const (
	// maxDepth is how deep columns nest. What lies deeper is kept as JSON text.
	maxDepth = 16
	// maxNameBytes bounds the dotted names of all columns together. Each repeats the names of the structs around it.
	maxNameBytes = 1 << 20
	// keyDoc starts the doc of a column that could not take its key as its name. The key follows.
	keyDoc = "from the key "
	// addedDoc does the same for a column that comes from the message.
	addedDoc = "from the message, as "
	// jsonDoc starts the doc of a column that an event declared as json. One of the other docs may follow, after a space.
	jsonDoc = "JSON text"
)

// addedMark starts the key of a field that lakemill adds to an event.
const addedMark = "\x00lakemill:"

// AddedKey is the key for a field that a transform adds. The field gets a column of its own, even if events have a
// key of that name. A single value in it is taken as text, whatever it looks like.
func AddedKey(name string) string { return addedMark + name }

// NameOfKey is the name of the column that a key asks for, whether or not the key is from AddedKey.
func NameOfKey(key []byte) []byte { return bytes.TrimPrefix(key, []byte(addedMark)) }

// nameOf is the name that a key asks for.
func nameOf(key string) string { return strings.TrimPrefix(key, addedMark) }

// Column is a field of the growing schema, with what it takes to find it by its key.
type Column struct {
	*schema.Field
	parent   *Column
	children []*Column
	index    int
	depth    int
	// key is the event's key that the column was made for.
	key string
	// slot is a number that no other column has.
	slot int
	// path is the dotted name as users write it. fullName is Iceberg's, in lower case.
	path, fullName string
	// repeated is set inside a list or a map.
	repeated bool
	pin      schema.Pin
	// required counts the fields of a struct that every value must have.
	required int
	// leavesBelow counts the columns of single values that it holds.
	leavesBelow int
	// final is set on a long that will never be a double.
	final bool
	// retypes counts how often it has followed its database to a new type.
	retypes int
	// number is the field that fills the column, if its events have had numbered fields.
	number schema.FieldNumber

	byKey, byFoldedKey map[string]*Column
	// first is the child that came first in the last object, and follower the sibling that came
	// after this one. Events of one shape so find each column with a single comparison.
	first, follower *Column
	// visit is the last object that had this column.
	visit uint64
}

// columns is the growing schema. Every change goes on the undo list until its event is accepted.
type columns struct {
	root *Column
	// rescuedTo is the column _rescued, or nil.
	rescuedTo *Column
	// fullNames has the names that are taken, and leaves counts the columns of single values.
	fullNames map[string]bool
	leaves    int
	// reserved has the names from Reserve. They stay taken when a column that has one of them is renamed.
	reserved map[string]bool
	// keptForAdded is Options.Added.
	keptForAdded []string
	// nameBytes is the size of all full names, and widestList the highest leavesBelow of a list or a map.
	nameBytes, widestList int
	// spent is the weight of the open batch's work, and of what Builder.Spend has added.
	spent int64
	// visits counts the objects that were matched: see Column.visit.
	visits uint64
	// changed is set if the schema differs from that of the last Seal.
	changed bool
	// slots is how many have been given out, and version grows with each event that changes a column.
	slots   int
	version uint64
	undo    []func()
}

// adopt takes over the fields of an existing table.
func (s *columns) adopt(root *schema.Field, options Options) error {
	s.root = &Column{Field: root}
	s.slots = 1
	s.fullNames = map[string]bool{schema.RescuedColumn: true}
	s.reserved = map[string]bool{}
	s.keptForAdded = options.Added
	return s.adoptChildren(s.root, options)
}

func (s *columns) adoptChildren(parent *Column, options Options) error {
	for _, field := range parent.Children {
		if field.Required && parent.Kind == schema.Struct {
			parent.required++
		}
		c := s.link(parent, field, keyOfField(field))
		if err := c.applyOptions(options); err != nil {
			return err
		}
		if err := s.adoptChildren(c, options); err != nil {
			return err
		}
	}
	return nil
}

// keyOfField is the key that a stored field was made for. Its doc has that, where it is not its name.
func keyOfField(field *schema.Field) string {
	doc, _ := cutJSONDoc(field.Doc)
	quoted, isAdded := strings.CutPrefix(doc, addedDoc)
	if key, err := strconv.Unquote(quoted); isAdded && err == nil {
		return AddedKey(key)
	}
	quoted, isRenamed := strings.CutPrefix(doc, keyDoc)
	if key, err := strconv.Unquote(quoted); isRenamed && err == nil {
		return key
	}
	return field.Name
}

// withJSONDoc puts jsonDoc before a column's doc, which may be empty.
func withJSONDoc(doc string) string { return strings.TrimSpace(jsonDoc + " " + doc) }

// cutJSONDoc is the reverse of withJSONDoc. It leaves alone a doc that a user wrote, and that only starts with the same words.
func cutJSONDoc(doc string) (rest string, isJSON bool) {
	rest, found := strings.CutPrefix(doc, jsonDoc)
	rest = strings.TrimPrefix(rest, " ")
	if found && (rest == "" || strings.HasPrefix(rest, keyDoc) || strings.HasPrefix(rest, addedDoc)) {
		return rest, true
	}
	return doc, false
}

func (c *Column) applyOptions(options Options) error {
	if c.parent.Kind == schema.Map {
		c.final = true
		if c.index == 1 {
			c.pin = c.parent.pin
		}
		return nil
	}
	c.number = options.Numbers[c.ID]
	_, c.pin.JSON = cutJSONDoc(c.Doc)
	name := strings.ToLower(c.path)
	pin, pinned := options.Pins[name]
	if pinned && c.parent.Kind == schema.Struct {
		if err := pin.Check(c.path, c.Field); err != nil {
			return err
		}
		c.pin = pin
	}
	c.final = pinned || slices.Contains(options.Fixed, name)
	return nil
}

// link makes the column for a field that is already the next of its parent's Children.
func (s *columns) link(parent *Column, field *schema.Field, key string) *Column {
	c := &Column{
		Field: field, parent: parent, index: len(parent.children), depth: parent.depth + 1, key: key,
		path: parent.childPath(field.Name), fullName: parent.childFullName(field.Name),
		repeated: parent.repeated || parent.Kind != schema.Struct, slot: s.slots,
	}
	s.slots++
	parent.children = append(parent.children, c)
	s.fullNames[c.fullName] = true
	s.nameBytes += len(c.fullName)
	switch {
	case parent == s.root && field.Name == schema.RescuedColumn && field.Kind == schema.String:
		s.rescuedTo = c
		return c
	case field.Kind.IsPrimitive():
		s.countLeaf(c, 1)
	}
	if parent.byKey == nil {
		parent.byKey = map[string]*Column{}
		parent.byFoldedKey = map[string]*Column{}
	}
	parent.byKey[key] = c
	if folded := strings.ToLower(key); parent.byFoldedKey[folded] == nil {
		parent.byFoldedKey[folded] = c
	}
	return c
}

// countLeaf adds a column of single values to the counts, or with -1 takes it away.
func (s *columns) countLeaf(leaf *Column, change int) {
	s.leaves += change
	for outer := leaf.parent; outer != nil; outer = outer.parent {
		outer.leavesBelow += change
		if outer.Kind != schema.Struct {
			s.widestList = max(s.widestList, outer.leavesBelow)
		}
	}
}

// top is the column of the root that c is, or is in.
func (c *Column) top() *Column {
	for c.depth > 1 {
		c = c.parent
	}
	return c
}

func (c *Column) childPath(name string) string {
	switch {
	case c.parent == nil:
		return name
	case c.Kind == schema.List:
		return c.path
	}
	return c.path + "." + name
}

func (c *Column) childFullName(name string) string {
	if c.parent == nil {
		return strings.ToLower(name)
	}
	return c.fullName + "." + strings.ToLower(name)
}

// add appends a column for the key. Engines look columns up by dotted name and in any letter case,
// so a name that is taken in that sense gets a number.
func (s *columns) add(parent *Column, key string, t schema.Type) *Column {
	field := &schema.Field{Type: t, Name: nameOf(key)}
	for n := 1; parent.Kind == schema.Struct && !s.isFree(parent.childFullName(field.Name), key, t.Kind); n++ {
		field.Name = fmt.Sprintf("%s_%d", nameOf(key), n)
		field.Doc = keyDoc + strconv.Quote(key)
		s.spent += int64(workPerName + len(parent.fullName) + len(key))
	}
	if nameOf(key) != key {
		field.Doc = addedDoc + strconv.Quote(nameOf(key))
	}
	parent.Children = append(parent.Children, field)
	widestList := s.widestList
	c := s.link(parent, field, key)
	s.spent += int64(workPerName + len(c.fullName))

	changed := s.changed
	s.changed = true
	s.undo = append(s.undo, func() {
		s.unlink(c)
		s.widestList = widestList
		s.changed = changed
	})
	return c
}

// isFree reports whether the new column of a key may have a name.
func (s *columns) isFree(fullName, key string, kind schema.Kind) bool {
	isKept := nameOf(key) == key && slices.Contains(s.keptForAdded, fullName)
	return !isKept && !s.taken(fullName, kind)
}

// taken reports whether a new column cannot have a name. It also looks at the names that a list or a map gives
// its children, which cannot give way.
func (s *columns) taken(fullName string, kind schema.Kind) bool {
	return s.fullNames[fullName] ||
		kind == schema.List && s.fullNames[fullName+".element"] ||
		kind == schema.Map && (s.fullNames[fullName+".key"] || s.fullNames[fullName+".value"])
}

// unlink removes the column that was added last.
func (s *columns) unlink(c *Column) {
	parent := c.parent
	parent.children = parent.children[:c.index]
	parent.Children = parent.Children[:c.index]
	delete(s.fullNames, c.fullName)
	s.nameBytes -= len(c.fullName)
	delete(parent.byKey, c.key)
	if folded := strings.ToLower(c.key); parent.byFoldedKey[folded] == c {
		delete(parent.byFoldedKey, folded)
	}
	if c.Kind.IsPrimitive() {
		s.countLeaf(c, -1)
	}
	if c.slot == s.slots-1 {
		s.slots--
	}
	c.key = noKey // a sibling may still name it as its follower
}

// Reserve keeps new columns from taking a name.
func (s *columns) Reserve(name string) {
	s.reserved[strings.ToLower(name)] = true
	s.fullNames[strings.ToLower(name)] = true
}

// rollBack undoes the changes after the first few.
func (s *columns) rollBack(keep int) {
	for len(s.undo) > keep {
		s.undo[len(s.undo)-1]()
		s.undo = s.undo[:len(s.undo)-1]
	}
}

// rescuedColumn returns _rescued, and adds it if the table has none.
func (s *columns) rescuedColumn() *Column {
	if s.rescuedTo != nil {
		return s.rescuedTo
	}
	const doc = "values that fit no column, as JSON"
	field := &schema.Field{Type: schema.Type{Kind: schema.String}, Name: schema.RescuedColumn, Doc: doc}
	s.root.Children = append(s.root.Children, field)
	c := s.link(s.root, field, field.Name)

	changed := s.changed
	s.changed = true
	s.undo = append(s.undo, func() {
		s.root.children = s.root.children[:c.index]
		s.root.Children = s.root.Children[:c.index]
		s.nameBytes -= len(c.fullName)
		s.rescuedTo = nil
		s.changed = changed
	})
	return c
}

// hollow reports whether the column has no leaf, which no file could store.
func (c *Column) hollow() bool {
	return !c.Kind.IsPrimitive() && (len(c.children) == 0 || c.Kind == schema.List && c.children[0].hollow())
}

// promote makes an int a long. Iceberg allows that under the same id, and a row holds both in the same way.
func (s *columns) promote(c *Column) {
	changed := s.changed
	s.undo = append(s.undo, func() {
		c.Kind = schema.Int
		s.changed = changed
	})
	c.Kind = schema.Long
	s.changed = true
}

// retype makes a long a double. Iceberg allows no such promotion, so to the table it is a new
// column: it gives up its id, and so does any list that it is the element of.
func (s *columns) retype(c *Column) {
	changed := s.changed
	s.undo = append(s.undo, func() {
		c.Kind = schema.Long
		s.changed = changed
	})
	c.Kind = schema.Double
	s.changed = true

	for each := c; ; each = each.parent {
		if id := each.ID; id != 0 {
			s.undo = append(s.undo, func() {
				each.ID = id
				each.Was = 0
			})
			each.ID = 0
			each.Was = id
		}
		if each.parent.Kind != schema.List {
			return
		}
	}
}

// assignIDs numbers the new fields, and reports whether any of them replaces an old one.
func (s *columns) assignIDs(parent *schema.Field, lastID *int) (widened bool) {
	for _, field := range parent.Children {
		if field.ID == 0 {
			*lastID++
			field.ID = *lastID
		}
	}
	for _, field := range parent.Children {
		widenedInside := s.assignIDs(field, lastID)
		widened = widened || widenedInside || field.Was != 0
	}
	return widened
}
