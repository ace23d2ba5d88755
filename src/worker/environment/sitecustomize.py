"""Makes Python import a worktree's modules where it would import those of another checkout.

fbatch puts this file on PYTHONPATH. Python loads it once it has read the .pth files, so every
editable install is in place by then. Python 2 must be able to parse it.
"""

import os
import sys

CHECKOUT = os.environ.get("FBATCH_CHECKOUT")
WORKTREE = os.environ.get("FBATCH_WORKTREE")
IMPORT_LOG = os.environ.get("FBATCH_IMPORT_LOG")

# These hold no source of the project, even inside a checkout.
FOREIGN_DIRS = {"site-packages", "dist-packages", "node_modules", ".fbatch"}


def worktree_registry(directory):
    """Returns where git lists the worktree at `directory`, or None if there is none."""
    link = os.path.join(directory, ".git")
    if not os.path.isfile(link) or not os.access(link, os.R_OK):
        return None

    with open(link, "rb") as file:
        git_dir = os.fsdecode(file.read()).partition("gitdir:")[2].strip()
    return os.path.dirname(os.path.realpath(os.path.join(directory, git_dir)))


def git_succeeds(*arguments):
    import subprocess

    command = ["git", "-C", CHECKOUT] + list(arguments)
    return subprocess.call(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) == 0


def log_import(kind, relative):
    try:
        with open(IMPORT_LOG, "ab") as log:
            log.write(os.fsencode(kind + " " + relative + "\n"))
    except OSError:
        # An agent's sandbox may forbid it. Checks, which alone are judged, run in none.
        pass


class WorktreeFinder:
    """Asks Python's other finders for a module, and corrects an answer from another checkout."""

    def __init__(self):
        self.registry = worktree_registry(WORKTREE)
        self.prefixes = {os.path.realpath(sys.prefix), os.path.realpath(sys.base_prefix)}
        self.tops = {}
        self.is_install_redirected = False

    def other_checkout(self, directory):
        """Returns the top of the checkout that holds `directory`, unless it is the worktree."""
        if directory not in self.tops:
            self.tops[directory] = self.find_other_checkout(directory)
        return self.tops[directory]

    def find_other_checkout(self, directory):
        parent, name = os.path.split(directory)
        if directory == CHECKOUT:
            return directory
        if directory == WORKTREE or directory in self.prefixes or name in FOREIGN_DIRS or not name:
            return None
        if self.registry and worktree_registry(directory) == self.registry:
            return directory
        return self.other_checkout(parent)

    def relative_path(self, path):
        """Returns `path` from the top of another checkout, or None if it lies in none."""
        path = os.path.realpath(path)
        top = self.other_checkout(path if os.path.isdir(path) else os.path.dirname(path))
        return top and os.path.relpath(path, top)

    def worktree_dir(self, directory):
        relative = self.relative_path(directory)
        return relative and os.path.normpath(os.path.join(WORKTREE, relative))

    def redirect_search_path(self):
        # The old entry stays behind the new one, since it may hold the install's metadata.
        for entry in list(sys.path):
            own = self.worktree_dir(entry)
            if own:
                sys.path.insert(sys.path.index(entry), own)
                self.is_install_redirected = True

    def find_spec(self, name, path=None, target=None):
        later = sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else []
        for finder in later:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue

            corrected = self.correct(spec)
            if corrected is not None:
                return corrected
            hide_module(finder, spec.origin)

        spec = PathFinder.find_spec(name, self.counterparts(path)) if path else None
        return spec and self.correct(spec)

    def correct(self, spec):
        """Returns the module to use for `spec`, or None if the branch has deleted it."""
        relative = spec.has_location and self.relative_path(spec.origin)
        return self.redirect(spec, relative) if relative else spec

    def counterparts(self, package_dirs):
        """Returns a package's directories in the opposite checkout.

        The branch may have added a module, and an install may have generated one.
        """
        found = []
        for directory in package_dirs:
            own = self.worktree_dir(directory)
            if own:
                found.append(own)
            elif self.is_install_redirected and str(directory).startswith(WORKTREE + os.sep):
                found.append(os.path.join(CHECKOUT, os.path.relpath(directory, WORKTREE)))
        return found

    def redirect(self, spec, relative):
        from importlib.util import spec_from_file_location

        self.is_install_redirected = True
        own = os.path.join(WORKTREE, relative)
        if os.path.isfile(own):
            own_spec = spec_from_file_location(spec.name, own)
            if own_spec is not None and own_spec.submodule_search_locations is not None:
                # A build backend may keep a package's compiled parts elsewhere.
                for directory in spec.submodule_search_locations or []:
                    if not self.relative_path(directory):
                        own_spec.submodule_search_locations.append(directory)
            return own_spec or spec

        # The branch may have turned a module into a package, or a package into a module.
        parent = os.path.dirname(own)
        if spec.submodule_search_locations is not None:
            parent = os.path.dirname(parent)
        own_spec = PathFinder.find_spec(spec.name, [parent])
        if own_spec is not None and own_spec.has_location:
            return own_spec

        if git_succeeds("cat-file", "-e", "HEAD:" + relative):
            # Nothing is left of it, or a namespace package.
            return own_spec

        if relative.endswith(".so"):
            log_import("built", relative)
        elif not is_beside_script(spec.origin) and not git_succeeds("check-ignore", "--", relative):
            log_import("uncommitted", relative)
        return spec


def hide_module(finder, origin):
    """Keeps `finder`, which Python asks after this file's, from finding the module at `origin`."""
    find_any = finder.find_spec

    def find_spec(*arguments, **options):
        spec = find_any(*arguments, **options)
        return None if spec is not None and spec.origin == origin else spec

    finder.find_spec = find_spec


def script_path():
    arguments = getattr(sys, "argv", None) or [""]
    return os.path.realpath(arguments[0]) if os.path.isfile(arguments[0]) else None


def is_beside_script(path):
    script = script_path()
    return script is not None and os.path.dirname(script) == os.path.dirname(path)


def install():
    finder = WorktreeFinder()

    # A worker's own program is found in the user's checkout, and needs the modules there.
    script = script_path()
    if "FBATCH_RESULT" in os.environ and script and finder.relative_path(script):
        return

    finder.redirect_search_path()
    sys.meta_path.insert(0, finder)


def load_hidden_sitecustomize():
    """Loads the module of the same name that Python would have loaded without this one."""
    own_dir = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != own_dir]

    this_module = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this_module)


if sys.version_info >= (3, 6):
    from importlib.machinery import PathFinder

    try:
        load_hidden_sitecustomize()
    finally:
        if CHECKOUT and WORKTREE:
            install()
