# Lets a plugin depend on the content of its sources instead of their timestamps.
#
# Python and TypeScript builds are not reproducible, so after a needless rebuild, as in a fresh
# clone, the host would also have to compile the plugin again. Make a plugin depend on its
# NAME.checksum, and give that target a variable SOURCES. The file changes only when they do.

.PHONY: always

%.checksum: always
	@mkdir -p $(@D)
	@cksum $(sort $(SOURCES)) >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi
