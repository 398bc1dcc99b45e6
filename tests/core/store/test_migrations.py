import pkgutil

from ctxfold.store import migrations


def test_each_migration_has_a_number_of_its_own():
    numbers = [int(module.name[1:4]) for module in pkgutil.iter_modules(migrations.__path__)]
    assert numbers == list(range(1, len(numbers) + 1))
