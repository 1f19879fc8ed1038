"""A user and an action that change the same line at the same time."""

CLASHING = "echo agent >a.txt; touch begun; until [ -e go ]; do usleep 10000; done"


def clash(astra):
    """Edit the user's file while the action `CLASHING` runs, and then let that end."""
    begun = astra.wait_for("begun")
    astra.write({"a.txt": "user\n"})
    begun.with_name("go").touch()
