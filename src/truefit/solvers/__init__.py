"""From a source to solutions. Each package has a `solver`, which `registry` names."""
